// Large filters, after `propagate`: gives each tile its offspring slots, and closes the row. Layer z of the dispatch has
// chunk z of each filter. The last thread of the last layer has no tile, and closes the row beside the others.

// The most tiles that learn from one tile that it has their first parent.
const GUESSES = 4u;

// One thread's part of the sums over a filter.
struct PartialSums {
    total: Sums,
    // The weight of the chunks before the workgroup's own.
    earlier: Wide,
}

fn accumulate(partial: ptr<function, PartialSums>, sums: Sums, is_earlier: bool) {
    (*partial).total = add_sums((*partial).total, sums);
    (*partial).earlier = wide_add((*partial).earlier, select(Wide(), sums.weights, is_earlier));
}

fn sum_filter(thread: u32, slot: u32, own_chunk: u32, top: Real) -> PartialSums {
    var partial = PartialSums();
    if args.reduction_count != 0u {
        for (var chunk = thread; chunk < count_chunks(); chunk += THREADS) {
            accumulate(&partial, chunks[(slot - args.first) * count_chunks() + chunk].sums, chunk < own_chunk);
        }
    } else {
        for (var chunk = 0u; chunk < count_chunks(); chunk++) {
            let tile_sums = load_tile_sums(slot, chunk * THREADS + thread);
            accumulate(&partial, add_tile(Sums(), tile_sums, top), chunk < own_chunk);
        }
    }
    return partial;
}

fn store_allotment(first_tile: u32, tile: u32, allotment: Allotment) {
    tiles[first_tile + tile].allotment = allotment;
    let first_child = (allotment.start + TILE - 1u) / TILE;
    let end_child = min((allotment.end + TILE - 1u) / TILE, first_child + GUESSES);
    for (var child = first_child; child < end_child; child++) {
        tiles[first_tile + child].first_parent = tile;
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>, invocation: Invocation) {
    let filter_index = group_index(group, groups);
    if filter_index >= args.count {
        return;
    }
    let thread = thread_of(invocation);
    let slot = args.first + filter_index;
    let tile = group.z * THREADS + thread;
    let tile_sums = load_tile_sums(slot, tile);
    let draw = draw_of(slot, args.row, 0u);

    let top = find_top(thread, slot);
    let partial = sum_filter(thread, slot, group.z, top);
    let total_weight = workgroup_prefix_sum(thread, partial.total.weights).total;
    let earlier_chunks = workgroup_prefix_sum(thread, partial.earlier).total;
    let earlier_tiles = workgroup_prefix_sum(thread, add_tile(Sums(), tile_sums, top).weights).before;
    if tile < args.tiles {
        // Whether the filter resamples, or has failed, is not known yet. Slots that are not needed do no harm.
        let scale = scale_of(total_weight, jitter_of(draw));
        let before = wide_add(earlier_chunks, earlier_tiles);
        store_allotment(slot * args.tiles, tile, allot(tile_sums, before, top, scale));
    }
    if group.z == groups.z - 1u {
        let total_squares = workgroup_prefix_sum(thread, partial.total.squares).total;
        if thread == THREADS - 1u && tallies[slot].fate == RUNNING {
            tallies[slot] = close(tallies[slot], top, Sums(total_weight, total_squares), draw);
        }
    }
}
