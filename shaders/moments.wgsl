// Adds up the terms of each subject's moments about its median, and notes the first filter's tally before the findings.

var<workgroup> sums: array<atomic<u32>, 12>;

fn deviation(job: Job, words: vec2<u32>, median: vec2<u32>) -> Real {
    if job.is_int {
        return int_deviation(words.x, median.x);
    }
    return fence(unpack(words) - unpack(median));
}

fn level_words(job: Job, level: u32) -> vec2<u32> {
    return words_of_key(found(job.findings_at + 4u * level), job.is_int);
}

fn note_tally() {
    let tally = tallies[notes[args.note]];
    var pairs = array(tally.sum, tally.error, tally.pending, tally.top, tally.ess, vec2(tally.resamples, tally.jitter), vec2(tally.fate, tally.fate_row), tally.least_ess, vec2(tally.rows, tally.flags));
    for (var word = 0u; word < 18u; word++) {
        atomicStore(&findings[notes[args.note + 3u] - 18u + word], pairs[word >> 1u][word & 1u]);
    }
}

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let job = job_of(group.z);
    if lane == 0u && all(group == vec3(0u)) {
        note_tally();
    }
    if !job.is_first {
        return;
    }
    if lane < 12u {
        atomicStore(&sums[lane], 0u);
    }
    workgroupBarrier();

    let median = level_words(job, 2u);
    let scale = unit(deviation(job, level_words(job, 0u), median), deviation(job, level_words(job, 1u), median));
    var own = array<u32, 6>();
    let own_tiles = tiles_of(group, groups);
    for (var tile = own_tiles.x; tile < own_tiles.y; tile++) {
        let words = sampled_words(job, tile, lane);
        let particle = sample(tile, lane);
        if particle.count != 0u {
            let terms = moment_terms(particle.weight, deviation(job, words, median), scale);
            own = array(own[0] + terms[0], own[1] + terms[1], own[2] + terms[2], own[3] + terms[3], own[4] + terms[4], own[5] + terms[5]);
        }
    }
    for (var term = 0u; term < 6u; term++) {
        let high = u32(i32(own[term]) >> 31u) + u32(atomicAdd(&sums[2u * term + 1u], own[term]) > ~own[term]);
        if high != 0u {
            atomicAdd(&sums[2u * term], high);
        }
    }
    workgroupBarrier();
    if lane < 6u {
        add_found(job.findings_at + 4u * JOB_LEVELS + 2u * lane, Wide(atomicLoad(&sums[2u * lane]), atomicLoad(&sums[2u * lane + 1u])));
    }
}
