// What `reduce` and `scan` share. A workgroup has one chunk of THREADS tiles of a filter, and a thread has one tile. Every
// thread must call the functions that reduce, since they hold barriers.

// `CHUNK_WORDS` in `src/gpu/layout.rs` is its size.
struct Chunk {
    top: vec2<u32>,
    sums: Sums,
}

struct PrefixSum {
    // Of the threads before this one, and of all threads.
    before: Wide,
    total: Wide,
}

// For each filter of the dispatch, a record for each of its chunks.
@group(0) @binding(8) var<storage, read_write> chunks: array<Chunk>;

var<workgroup> team_maxima: array<Real, THREADS / TEAM>;
var<workgroup> team_limbs: array<vec4<u32>, THREADS / TEAM>;

fn count_chunks() -> u32 {
    return (args.tiles + THREADS - 1u) / THREADS;
}

// A tile past the filter's last one has no weight.
fn load_tile_sums(slot: u32, tile: u32) -> TileSums {
    let sums = tiles[slot * args.tiles + min(tile, args.tiles - 1u)].sums;
    let exists = u32(tile < args.tiles);
    return TileSums(sums.top, sums.weights * exists, sums.squares * exists);
}

fn workgroup_max(thread: u32, value: Real) -> Real {
    var result = team_max(thread, value);
    if thread % TEAM == 0u {
        team_maxima[thread / TEAM] = result;
    }
    workgroupBarrier();
    for (var team = 0u; team < THREADS / TEAM; team++) {
        result = max(result, team_maxima[team]);
    }
    return result;
}

// Limbs of 22 bits, the lowest first, so that the sum of a workgroup's needs no carry.
fn split_limbs(value: Wide) -> vec4<u32> {
    return vec4(value.y & 0x3fffffu, wide_shift_down(value, 22u).y & 0x3fffffu, value.x >> 12u, 0u);
}

fn join_limbs(limbs: vec4<u32>) -> Wide {
    return wide_add(Wide(limbs.z << 12u, limbs.x), Wide(limbs.y >> 10u, limbs.y << 22u));
}

fn workgroup_prefix_sum(thread: u32, value: Wide) -> PrefixSum {
    let limbs = split_limbs(value);
    let inclusive = team_prefix_sum(thread, limbs);
    if thread % TEAM == TEAM - 1u {
        team_limbs[thread / TEAM] = inclusive;
    }
    workgroupBarrier();
    var before = inclusive - limbs;
    var total = vec4(0u);
    for (var team = 0u; team < THREADS / TEAM; team++) {
        before += select(vec4(0u), team_limbs[team], team < thread / TEAM);
        total += team_limbs[team];
    }
    // The next call overwrites `team_limbs`.
    workgroupBarrier();
    return PrefixSum(join_limbs(before), join_limbs(total));
}

// The filter's largest log-weight: from the chunks' records once `reduce` has written them, and else from every tile.
fn find_top(thread: u32, slot: u32) -> Real {
    var top = DEAD;
    if args.reduction_count != 0u {
        for (var chunk = thread; chunk < count_chunks(); chunk += THREADS) {
            top = max(top, unpack(chunks[(slot - args.first) * count_chunks() + chunk].top));
        }
    } else {
        // Four loads are in flight at once.
        for (var tile = thread; tile < args.tiles; tile += 4u * THREADS) {
            let a = unpack(load_tile_sums(slot, tile).top);
            let b = unpack(load_tile_sums(slot, tile + THREADS).top);
            let c = unpack(load_tile_sums(slot, tile + 2u * THREADS).top);
            let d = unpack(load_tile_sums(slot, tile + 3u * THREADS).top);
            top = max(top, max(max(a, b), max(c, d)));
        }
    }
    return workgroup_max(thread, top);
}
