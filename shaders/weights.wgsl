// The integer steps of `close` and `allot` in `src/bank/weights.rs`. Their float steps are generated from that file.

struct Sums {
    weights: Wide,
    squares: Wide,
}

fn aligned(sum: u32, shift: u32) -> Wide {
    return wide_shift_down(Wide(sum >> (32u - GUARD_BITS), sum << GUARD_BITS), min(shift, MAX_SHIFT));
}

fn add_sums(a: Sums, b: Sums) -> Sums {
    return Sums(wide_add(a.weights, b.weights), wide_add(a.squares, b.squares));
}

fn add_tile(sums: Sums, tile: TileSums, top: Real) -> Sums {
    let bits = shift(unpack(tile.top), top);
    return add_sums(sums, Sums(aligned(tile.weights, bits), aligned(tile.squares, 2u * bits)));
}

fn jitter_of(draw: Draw) -> u32 {
    return random_words(draw).x >> 8u;
}

fn close(before: Tally, top: Real, sums: Sums, draw: Draw) -> Tally {
    var tally = before;
    tally.rows++;
    if (tally.flags & SAW_INVALID) != 0u || top <= DEAD {
        tally.fate = select(IMPOSSIBLE, INVALID, (tally.flags & SAW_INVALID) != 0u);
        tally.fate_row = draw.row;
        return tally;
    }
    let banked = unpack(tally.pending * tally.resamples);
    let closed = close_row(unpack(tally.sum), unpack(tally.error), banked, top, sums.weights, sums.squares, args.particles);
    tally.sum = pack(closed.x);
    tally.error = pack(closed.y);
    tally.pending = pack(closed.z);
    tally.ess = pack(closed.w);
    tally.top = pack(top);
    tally.least_ess = select(tally.least_ess, vec2(u32(closed.w), draw.row), u32(closed.w) <= tally.least_ess.x - 1u);
    tally.resamples = u32(closed.w < unpack(args.ess_limit));
    tally.jitter = jitter_of(draw) * tally.resamples;
    return tally;
}

// How a filter turns weight into slots.
struct Scale {
    total: u32,
    excess: u32,
    rate: Real,
    fixed_rate: u32,
    jitter: u32,
}

fn scale_of(total: Wide, jitter: u32) -> Scale {
    let excess = 33u - countLeadingZeros(total.x);
    let short = wide_shift_down(total, excess).y;
    let rate = offspring_rate(short, args.particles);
    return Scale(short, excess, rate, fixed_offspring_rate(rate, 32u - countLeadingZeros(args.particles)), jitter);
}

// The slot in which a cumulative weight falls, and 24 bits of how far into it.
fn position_of(weight: Wide, scale: Scale) -> vec2<u32> {
    let short = wide_shift_down(weight, scale.excess).y;
    let reach = wide_shift_down(wide_product(short, scale.fixed_rate), 4u + countLeadingZeros(args.particles));
    let position = wide_add(reach, Wide(0u, scale.jitter));
    let slot = wide_shift_down(position, 24u).y;
    return select(vec2(slot, position.y & 0xffffffu), vec2(args.particles, 0u), (short == scale.total) | (slot >= args.particles));
}

// Gives a tile its slots. `before` is the weight of the tiles before it.
fn allot(tile: TileSums, before: Wide, top: Real, scale: Scale) -> Allotment {
    let bits = shift(unpack(tile.top), top);
    let start = position_of(before, scale);
    let end = position_of(wide_add(before, aligned(tile.weights, bits)), scale);
    let rate = pack(tile_rate(scale.rate, bits + scale.excess));
    return Allotment(rate, start.x, end.x, start.y, tile.weights);
}
