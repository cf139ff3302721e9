// The `run_row` of a model that `interpret.wgsl` has already run: it only fetches the results.

fn filed_result(index: u32) -> vec4<u32> {
    return filed(tables[RESULTS + index], own_tile, lanes);
}

fn run_row(slot: u32, tape_at: ptr<function, u32>, draw: Draw, prior: vec4<Real>) -> Outcome {
    for (var plane = 0u; plane < PLANES; plane++) {
        write_plane(plane, filed_result(plane));
    }
    let log_density = reals_of(filed_result(PLANES), filed_result(PLANES + WORDS - 1u));
    return Outcome(log_density, filed_result(PLANES + WORDS) != vec4(0u), filed_result(PLANES + WORDS + 1u) != vec4(0u));
}
