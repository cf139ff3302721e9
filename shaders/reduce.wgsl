// For filters of so many tiles that no workgroup of `scan` should read them all. The first pass writes each chunk's
// largest log-weight. The second writes its sums, which are relative to the largest of the whole filter.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>, invocation: Invocation) {
    let filter_index = group_index(group, groups);
    if filter_index >= args.count {
        return;
    }
    let thread = thread_of(invocation);
    let slot = args.first + filter_index;
    let record = filter_index * count_chunks() + group.z;
    let tile_sums = load_tile_sums(slot, group.z * THREADS + thread);
    if args.reduction_count == 0u {
        let top = workgroup_max(thread, unpack(tile_sums.top));
        if thread == 0u {
            chunks[record].top = pack(top);
        }
    } else {
        let sums = add_tile(Sums(), tile_sums, find_top(thread, slot));
        let weights = workgroup_prefix_sum(thread, sums.weights).total;
        let squares = workgroup_prefix_sum(thread, sums.squares).total;
        if thread == 0u {
            chunks[record].sums = Sums(weights, squares);
        }
    }
}
