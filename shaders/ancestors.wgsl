// Finds the parents of one tile of a large filter, with a workgroup of TILE_THREADS.

const HELD_TILES = 4u;
const UNBOUND = 0xffffffffu;

// Words of the last row, which are in `spare` or in `particles`.
fn source_at(tile: u32, plane: u32, spare_plane: u32) -> u32 {
    return select(plane_at(tile, plane), spare_at(tile, spare_plane), (args.route & READS_SPARE) != 0u);
}

fn source_words(at: vec4<u32>) -> vec4<u32> {
    if (args.route & READS_SPARE) != 0u {
        return spare_words(at);
    }
    return stored_words(at);
}

// The tile, between `first` and `last`, whose offspring fill the slot.
fn parent_tile(slot: u32, first: u32, last: u32) -> u32 {
    var low = first;
    var high = last;
    while low < high {
        let middle = (low + high) >> 1u;
        if tiles[middle].allotment.end > slot {
            high = middle;
        } else {
            low = middle + 1u;
        }
    }
    return low;
}

// The tiles with the parents of the first slots of this tile and of the next. The scan's guesses are mostly right.
fn parent_range(tile: u32, first: u32) -> vec2<u32> {
    let last = first + args.tiles - 1u;
    let slot = (tile - first) * TILE;
    var range = first + vec2(tiles[tile].first_parent, tiles[min(tile + 1u, last)].first_parent);
    let low = tiles[range.x].allotment;
    let high = tiles[range.y].allotment;
    if slot - low.start >= low.end - low.start {
        range.x = parent_tile(slot, first, last);
    }
    if tile == last {
        range.y = last;
    } else if slot + TILE - high.start >= high.end - high.start {
        range.y = parent_tile(slot + TILE, range.x, last);
    }
    return range;
}

// For parents that lie far apart: two binary searches in storage.
fn far_parent(slot: u32, range: vec2<u32>) -> u32 {
    let tile = parent_tile(slot, range.x, range.y);
    if !is_bound(tile) {
        return UNBOUND;
    }
    let allotment = tiles[tile].allotment;
    var parent = 0u;
    for (var step = TILE >> 1u; step > 0u; step >>= 1u) {
        let cumulative = source_words(vec4(source_at(tile, CUMULATIVE, SPARE_CUMULATIVE) + parent + step - 1u)).x;
        parent += select(0u, step, end_of(cumulative, allotment) <= slot);
    }
    return source_at(tile, 0u, 0u) + parent;
}

// Where each parent's first plane is, for `source_words`. `first` is the first tile of the filter.
fn find_parents(tile: u32, first: u32, lanes: vec4<u32>) -> vec4<u32> {
    let slots = min((tile - first) * TILE + lanes, vec4(args.particles - 1u));
    let range = parent_range(tile, first);
    let count = range.y - range.x + 1u;
    let is_near = (count <= HELD_TILES) & is_bound(range.x) & is_bound(range.y);
    for (var index = 0u; index < count * u32(is_near); index++) {
        let cumulative = source_words(source_at(range.x + index, CUMULATIVE, SPARE_CUMULATIVE) + lanes);
        hold_ends(index * TILE + lanes, cumulative, tiles[range.x + index].allotment);
    }
    workgroupBarrier();
    var parents: vec4<u32>;
    if is_near {
        let held = held_parents(slots, count);
        let start = source_at(range.x, 0u, 0u);
        parents = start + (held / TILE) * (source_at(range.x + 1u, 0u, 0u) - start) + held % TILE;
    } else if WIDTH == 1u {
        parents = vec4(far_parent(slots.x, range));
    } else {
        for (var quarter = 0u; quarter < 4u + args.zero; quarter++) {
            parents[quarter] = far_parent(slots[quarter], range);
        }
    }
    return parents;
}
