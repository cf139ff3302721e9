// What every kernel is bound to. Each struct is laid out like the one of the same name in `src/gpu/layout.rs`.

struct Args {
    zero: u32,
    other_zero: u32,
    seed: vec2<u32>,
    ess_limit: vec2<u32>,
    particles: u32,
    tiles: u32,
    // The tiles or the filters that the dispatch covers. Tiles are counted over the whole bank.
    first: u32,
    count: u32,
    // The tiles of the pages that are bound as `particles` and as `spare`.
    page_first: u32,
    page_tiles: u32,
    spare_first: u32,
    row: u32,
    rows: u32,
    tape_at: u32,
    // Where the dispatch's own words start in `notes`.
    note: u32,
    // (2^32 - 1) / tiles
    inverse_tiles: u32,
    route: u32,
    keeps_log_weights: u32,
    // The tiles of each workgroup in a summary.
    share: u32,
    // In a scan: the passes of `reduce` so far.
    reduction_count: u32,
}

// The bits of `route`. Without any, `gather` has run before `propagate`, which leaves its results in `particles`.
const FINDS_PARENTS = 1u;
const READS_SPARE = 2u;
const WRITES_SPARE = 4u;

struct Tally {
    sum: vec2<u32>,
    error: vec2<u32>,
    pending: vec2<u32>,
    top: vec2<u32>,
    ess: vec2<u32>,
    resamples: u32,
    jitter: u32,
    fate: u32,
    fate_row: u32,
    least_ess: vec2<u32>,
    // Counted so that the host can tell that every kernel ran to its end.
    rows: u32,
    flags: u32,
}

const RUNNING = 0u;
const IMPOSSIBLE = 1u;
const INVALID = 2u;
const SAW_INVALID = 1u;
const CUT_SHORT = 2u;

struct TileSums {
    top: vec2<u32>,
    weights: u32,
    squares: u32,
}

struct Allotment {
    rate: vec2<u32>,
    start: u32,
    end: u32,
    fraction: u32,
    sum: u32,
}

// Its parts are written at different times, while other workgroups read the rest.
struct Tile {
    sums: TileSums,
    allotment: Allotment,
    // A guess at the tile, counted within the filter, that has the parent of this one's first slot.
    first_parent: u32,
}

struct Draw {
    key: vec4<u32>,
    row: u32,
    substep: u32,
    site: u32,
    particle: u32,
}

var<immediate> args: Args;
@group(0) @binding(0) var<storage, read> notes: array<u32>;
// For each filter, its stream and then its staged parameters.
@group(0) @binding(1) var<storage, read> members: array<u32>;
@group(0) @binding(2) var<storage, read> tape: array<u32>;
@group(0) @binding(3) var<storage, read> tables: array<u32>;
// For each tile of a page: the planes of the plan, the log-weights, and the cumulative weights.
@group(0) @binding(4) var<storage, read_write> particles: array<u32>;
// For each tile of a page: a second place for the carried planes and the cumulative weights.
@group(0) @binding(5) var<storage, read_write> spare: array<u32>;
@group(0) @binding(6) var<storage, read_write> tiles: array<Tile>;
@group(0) @binding(7) var<storage, read_write> tallies: array<Tally>;
// `RECIPROCALS` of `src/math/lanes.rs`. All threads read the same entry, which a constant cache serves fastest.
@group(0) @binding(9) var<uniform> reciprocals: array<vec4<u32>, 128u * WORDS>;

const TILE = 256u;
const LOG_WEIGHTS = PLANES;
const CUMULATIVE = PLANES + WORDS;
const SPARE_CUMULATIVE = CARRIED_PLANES;
// A thread has WIDTH particles, at these offsets from its first. At a WIDTH of 1, the four components of a vector hold the
// same particle, and the compiler merges them.
const TILE_THREADS = TILE / WIDTH;
const LANE_OFFSETS = vec4(0u, 64u, 128u, 192u) * (WIDTH / 4u);

fn plane_at(tile: u32, plane: u32) -> u32 {
    return ((tile - args.page_first) * (CUMULATIVE + 1u) + plane) * TILE;
}

fn spare_at(tile: u32, plane: u32) -> u32 {
    return ((tile - args.spare_first) * (SPARE_CUMULATIVE + 1u) + plane) * TILE;
}

// The filter that a tile belongs to. GPUs have no instruction for dividing integers.
fn slot_of(tile: u32) -> u32 {
    let low = wide_product(tile, args.inverse_tiles).x;
    return low + u32(tile - low * args.tiles >= args.tiles);
}

fn is_bound(tile: u32) -> bool {
    return tile - args.page_first < args.page_tiles;
}

fn stored_words(at: vec4<u32>) -> vec4<u32> {
    return vec4(particles[at.x], particles[at.y], particles[at.z], particles[at.w]);
}

fn spare_words(at: vec4<u32>) -> vec4<u32> {
    return vec4(spare[at.x], spare[at.y], spare[at.z], spare[at.w]);
}

fn stored_real(at: u32) -> Real {
    return unpack(vec2(particles[at], particles[at + (WORDS - 1u) * TILE]));
}

// A dispatch has a second dimension, because one holds only 65,535 workgroups.
fn group_index(group: vec3<u32>, groups: vec3<u32>) -> u32 {
    return group.y * groups.x + group.x;
}

fn draw_of(slot: u32, row: u32, particle: u32) -> Draw {
    let stream = vec2(members[slot * MEMBER_WORDS], members[slot * MEMBER_WORDS + 1u]);
    return Draw(vec4(args.seed, stream), row, 0u, 0u, particle);
}

fn at_site(draw: Draw, site: u32) -> Draw {
    return Draw(draw.key, draw.row, draw.substep, site, draw.particle);
}

// How many of a thread's four particles exist. `args.zero` keeps a loop over them from being unrolled.
fn count_live_lanes(draw: Draw) -> u32 {
    return min((args.particles - draw.particle + 63u) / 64u, 4u + args.zero);
}

// The draw of the four particles that share a call of the generator with this one.
fn shared_draw(draw: Draw) -> Draw {
    return Draw(draw.key, draw.row, draw.substep, draw.site, draw.particle & ~192u);
}

// Each pair of a shared draw's words gives the values of two particles. This puts the particle's own pair first.
fn select_word_pair(words: vec4<u32>, draw: Draw) -> vec4<u32> {
    return select(words, words.zwxy, (draw.particle & 128u) != 0u);
}

fn select_from_pair(values: vec4<Real>, draw: Draw) -> Real {
    return select(values.x, values.y, (draw.particle & 64u) != 0u);
}

fn table_entry(index: u32) -> vec2<u32> {
    return vec2(tables[index * WORDS], tables[index * WORDS + WORDS - 1u]);
}

// The entry at `first` + `offset`, where `first` is a multiple of four.
fn load_reciprocal(first: u32, offset: u32) -> Real {
    let words = reciprocals[first / 4u * WORDS + offset * WORDS / 4u];
    let component = offset * WORDS % 4u;
    return unpack(vec2(words[component], words[component + WORDS - 1u]));
}

// lavapipe silently ends all loops of an invocation after 65,535 turns in all. This one shows whether it has.
fn loops_ran_out() -> bool {
    var turns = 0u;
    for (var turn = args.zero; turn < 3u + args.other_zero; turn++) {
        turns = 2u * turns + turn + 1u;
    }
    return turns != 11u;
}
