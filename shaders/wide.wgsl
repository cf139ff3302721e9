// Unsigned integers of 64 bits as a high and a low word, since many adapters have none.

alias Wide = vec2<u32>;

fn wide_add(a: Wide, b: Wide) -> Wide {
    let low = a.y + b.y;
    return Wide(a.x + b.x + u32(low < a.y), low);
}

fn wide_subtract(a: Wide, b: Wide) -> Wide {
    return Wide(a.x - b.x - u32(a.y < b.y), a.y - b.y);
}

fn wide_less(a: Wide, b: Wide) -> bool {
    return (a.x < b.x) | ((a.x == b.x) & (a.y < b.y));
}

// By fewer than 64 bits.
fn wide_shift_down(a: Wide, bits: u32) -> Wide {
    let high = a.x >> (bits & 31u);
    let low = (a.y >> (bits & 31u)) | ((a.x << 1u) << (31u - (bits & 31u)));
    return select(Wide(high, low), Wide(0u, high), bits >= 32u);
}

fn wide_product(a: u32, b: u32) -> Wide {
    let cross = vec2((a >> 16u) * (b & 0xffffu), (a & 0xffffu) * (b >> 16u));
    let outer = Wide((a >> 16u) * (b >> 16u), (a & 0xffffu) * (b & 0xffffu));
    return wide_add(wide_add(outer, Wide(cross.x >> 16u, cross.x << 16u)), Wide(cross.y >> 16u, cross.y << 16u));
}
