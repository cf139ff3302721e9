// Finds parents among HELD_TILES tiles in workgroup memory, from the slot at which each particle's offspring end.

var<workgroup> ends: array<u32, HELD_TILES * TILE>;

fn end_of(cumulative: u32, tile: Allotment) -> u32 {
    return offspring_end(cumulative, tile.start, tile.end, tile.fraction, unpack(tile.rate), tile.sum);
}

fn hold_ends(at: vec4<u32>, cumulative: vec4<u32>, tile: Allotment) {
    ends[at.x] = end_of(cumulative.x, tile);
    ends[at.y] = end_of(cumulative.y, tile);
    ends[at.z] = end_of(cumulative.z, tile);
    ends[at.w] = end_of(cumulative.w, tile);
}

fn past_ended(first: vec4<u32>, step: u32, slots: vec4<u32>) -> vec4<u32> {
    let at = first + (step - 1u);
    return select(first, first + step, vec4(ends[at.x], ends[at.y], ends[at.z], ends[at.w]) <= slots);
}

// Each slot's parent must be in the first `count` tiles.
fn held_parents(slots: vec4<u32>, count: u32) -> vec4<u32> {
    var parents = vec4(0u);
    for (var left = count; left > 1u; left -= left >> 1u) {
        parents = past_ended(parents, (left >> 1u) * TILE, slots);
    }
    for (var level = 1u; level <= 8u; level++) {
        parents = past_ended(parents, TILE >> level, slots);
    }
    return parents;
}
