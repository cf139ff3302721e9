// Copies filters, a workgroup for each tile. The note has a source and a target slot for each fork. The host copies
// the particles whose source and target lie in different pages.

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let index = group_index(group, groups);
    if index >= args.count {
        return;
    }
    let within = index - slot_of(index) * args.tiles;
    let at = args.note + 2u * slot_of(index);
    let source = notes[at] * args.tiles + within;
    let copy = notes[at + 1u] * args.tiles + within;
    if lane == 0u {
        tiles[copy] = tiles[source];
        if within == 0u {
            tallies[notes[at + 1u]] = tallies[notes[at]];
        }
    }
    if is_bound(source) && is_bound(copy) {
        for (var plane = 0u; plane <= CUMULATIVE; plane++) {
            particles[plane_at(copy, plane) + lane] = particles[plane_at(source, plane) + lane];
        }
    }
}
