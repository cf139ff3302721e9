// Registers in storage, for a model that is too large to compile or a row that is too long for one dispatch.
// `src/gpu/bytecode.rs` writes the instructions, which follow the tables.

@group(0) @binding(8) var<storage, read_write> file: array<u32>;

fn file_at(tile: u32, word: u32) -> u32 {
    return ((tile - args.first) * FILE_WORDS + word) * TILE;
}

fn filed(word: u32, tile: u32, lanes: vec4<u32>) -> vec4<u32> {
    let at = file_at(tile, word) + lanes;
    return vec4(file[at.x], file[at.y], file[at.z], file[at.w]);
}
