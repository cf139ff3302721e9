// Small filters: a workgroup holds all HELD_TILES of one in its own memory, and takes it through many rows.

const THREADS = HELD_TILES * TILE_THREADS;
const SIZE = HELD_TILES * TILE;

var<workgroup> held: array<u32, max(PLANES, 1u) * SIZE>;
var<workgroup> held_sums: array<TileSums, HELD_TILES>;
var<workgroup> held_allotments: array<Allotment, HELD_TILES>;
var<workgroup> held_tally: Tally;
var<workgroup> saw_invalid: u32;
var<private> own: vec4<u32>;
var<private> parents: vec4<u32>;

fn read_plane(plane: u32) -> vec4<u32> {
    let at = plane * SIZE + parents;
    return vec4(held[at.x], held[at.y], held[at.z], held[at.w]);
}

fn finish_reading() {
    workgroupBarrier();
}

fn write_plane(plane: u32, words: vec4<u32>) {
    let at = plane * SIZE + own;
    held[at.x] = words.x;
    held[at.y] = words.y;
    held[at.z] = words.z;
    held[at.w] = words.w;
}

// The first thread closes the row. The last threads, which can run beside it, give one tile its slots each.
fn close_held(thread: u32, draw: Draw) {
    let allotted = THREADS - 1u - thread;
    if thread != 0u && allotted >= HELD_TILES {
        return;
    }
    var top = DEAD;
    for (var tile = 0u; tile < HELD_TILES; tile++) {
        top = max(top, unpack(held_sums[tile].top));
    }
    var total = Sums();
    var earlier = Wide();
    for (var tile = 0u; tile < HELD_TILES; tile++) {
        earlier = select(earlier, total.weights, tile == allotted);
        total = add_tile(total, held_sums[tile], top);
    }
    if thread == 0u {
        held_tally.flags |= saw_invalid;
        held_tally = close(held_tally, top, total, draw);
    } else {
        held_allotments[allotted] = allot(held_sums[allotted], earlier, top, scale_of(total.weights, jitter_of(draw)));
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>, invocation: Invocation) {
    let slot = args.first + group_index(group, groups);
    if slot - args.first >= args.count {
        return;
    }
    let thread = thread_of(invocation);
    let local_tile = thread / TILE_THREADS;
    let tile = slot * HELD_TILES + local_tile;
    let lanes = LANE_OFFSETS + thread % TILE_THREADS;
    own = local_tile * TILE + lanes;
    for (var plane = 0u; plane < CARRIED_PLANES; plane++) {
        write_plane(plane, stored_words(plane_at(tile, plane) + lanes));
    }
    var log_weights = stored_reals(plane_at(tile, LOG_WEIGHTS) + lanes);
    var cumulative = stored_words(plane_at(tile, CUMULATIVE) + lanes);
    if lanes.x == 0u {
        held_allotments[local_tile] = tiles[tile].allotment;
    }
    if thread == 0u {
        held_tally = tallies[slot];
        saw_invalid = 0u;
    }
    workgroupBarrier();

    let first_draw = draw_of(slot, 0u, 0u);
    var tape_at = args.tape_at;
    for (var row = args.row; row < args.row + args.rows; row++) {
        let tally = held_tally;
        let resamples = (tally.fate == RUNNING) & (tally.resamples != 0u);
        if resamples {
            hold_ends(own, cumulative, held_allotments[local_tile]);
        }
        workgroupBarrier();
        parents = own;
        if resamples {
            parents = held_parents(min(own, vec4(args.particles - 1u)), HELD_TILES);
        }
        let prior = priors(tally, log_weights, own);
        let weighed = weigh_tile(thread, prior, run_row(slot, &tape_at, Draw(first_draw.key, row, 0u, 0u, own.x), prior));
        log_weights = weighed.log_weights;
        cumulative = weighed.cumulative;
        if lanes.x == 0u {
            held_sums[local_tile] = weighed.sums;
        }
        if weighed.is_invalid {
            saw_invalid = SAW_INVALID;
        }
        workgroupBarrier();
        if tally.fate == RUNNING {
            close_held(thread, Draw(first_draw.key, row, 0u, 0u, 0u));
        }
        workgroupBarrier();
    }

    parents = own;
    for (var plane = 0u; plane < PLANES; plane++) {
        store_words(plane_at(tile, plane) + lanes, read_plane(plane));
    }
    store_reals(plane_at(tile, LOG_WEIGHTS) + lanes, log_weights);
    store_words(plane_at(tile, CUMULATIVE) + lanes, cumulative);
    if lanes.x == 0u {
        tiles[tile].allotment = held_allotments[local_tile];
    }
    if loops_ran_out() {
        held_tally.flags = CUT_SHORT;
    }
    workgroupBarrier();
    if thread == 0u {
        tallies[slot] = held_tally;
    }
}
