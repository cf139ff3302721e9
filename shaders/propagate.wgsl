// Large filters: fetches a tile's parents, takes it through the model's `run_row`, and weighs it.

const THREADS = TILE_THREADS;

var<private> own_tile: u32;
var<private> lanes: vec4<u32>;
// Where the first plane of each particle's last state is.
var<private> sources: vec4<u32>;
var<private> is_in_spare: bool;

fn read_plane(plane: u32) -> vec4<u32> {
    if is_in_spare {
        return spare_words(sources + plane * TILE);
    }
    return stored_words(sources + plane * TILE);
}

fn finish_reading() {}

fn write_plane(plane: u32, words: vec4<u32>) {
    if (args.route & WRITES_SPARE) == 0u {
        store_words(plane_at(own_tile, plane) + lanes, words);
    } else if plane < CARRIED_PLANES || plane == CUMULATIVE {
        let at = spare_at(own_tile, min(plane, SPARE_CUMULATIVE)) + lanes;
        spare[at.x] = words.x;
        spare[at.y] = words.y;
        spare[at.z] = words.z;
        spare[at.w] = words.w;
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>, invocation: Invocation) {
    let thread = thread_of(invocation);
    own_tile = args.first + group_index(group, groups);
    let slot = slot_of(own_tile);
    if own_tile - args.first >= args.count || tallies[slot].fate != RUNNING {
        return;
    }
    let tally = tallies[slot];
    lanes = LANE_OFFSETS + thread;
    let indices = (own_tile - slot * args.tiles) * TILE + lanes;
    var last = vec4(DEAD);
    is_in_spare = (args.route & READS_SPARE) != 0u;
    if tally.resamples == 0u {
        sources = source_at(own_tile, 0u, 0u) + lanes;
        last = stored_reals(plane_at(own_tile, LOG_WEIGHTS) + lanes);
    } else if (args.route & FINDS_PARENTS) != 0u {
        sources = find_parents(own_tile, slot * args.tiles, lanes);
    } else {
        sources = spare_at(own_tile, 0u) + lanes;
        is_in_spare = true;
    }
    let prior = priors(tally, last, indices);
    var tape_at = args.tape_at;
    let weighed = weigh_tile(thread, prior, run_row(slot, &tape_at, draw_of(slot, args.row, indices.x), prior));

    if args.keeps_log_weights != 0u {
        store_reals(plane_at(own_tile, LOG_WEIGHTS) + lanes, weighed.log_weights);
    }
    write_plane(CUMULATIVE, weighed.cumulative);
    if thread == 0u {
        tiles[own_tile].sums = weighed.sums;
    }
    // Threads may race to set a flag. Any flag that stays fails the filter.
    let flags = select(0u, SAW_INVALID, weighed.is_invalid) | select(0u, CUT_SHORT, loops_ran_out());
    if flags != 0u {
        tallies[slot].flags |= flags;
    }
}
