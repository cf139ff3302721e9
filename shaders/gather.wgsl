// Large filters, before a `propagate` that does not find the parents itself: copies each slot's parent to `spare`, if
// that parent is in the bound page.

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let tile = args.first + group_index(group, groups);
    let slot = slot_of(tile);
    if tile - args.first >= args.count || tallies[slot].resamples == 0u || tallies[slot].fate != RUNNING {
        return;
    }
    let lanes = LANE_OFFSETS + thread;
    let parents = find_parents(tile, slot * args.tiles, lanes);
    let is_here = parents != vec4(UNBOUND);
    for (var plane = 0u; plane < CARRIED_PLANES; plane++) {
        let words = stored_words(select(lanes, parents, is_here) + plane * TILE);
        for (var quarter = 0u; quarter < 4u; quarter++) {
            if is_here[quarter] {
                spare[spare_at(tile, plane) + lanes[quarter]] = words[quarter];
            }
        }
    }
}
