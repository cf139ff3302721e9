// Weighs the next byte of the keys. Levels whose keys agree so far share the histogram of the first of them.

var<workgroup> bins: array<atomic<u32>, JOB_LEVELS * BINS>;

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let job = job_of(group.z);
    for (var level = 0u; level < job.levels; level++) {
        atomicStore(&bins[level * BINS + lane], 0u);
    }
    var prefixes: array<Wide, JOB_LEVELS>;
    for (var level = 0u; level < JOB_LEVELS; level++) {
        prefixes[level] = found(job.findings_at + 4u * level);
    }
    workgroupBarrier();

    let own = tiles_of(group, groups);
    for (var tile = own.x; tile < own.y; tile++) {
        let key = key_of(sampled_words(job, tile, lane), job.is_int);
        var level = JOB_LEVELS;
        for (var other = JOB_LEVELS; other > 0u; other--) {
            level = select(level, other - 1u, all(prefixes[other - 1u] == settled(key)));
        }
        // After two passes, few particles match any level.
        if level < job.levels {
            let count = sample(tile, lane).count;
            let bin = level * BINS + (wide_shift_down(key, 56u - 8u * args.rows).y & 255u);
            if count != 0u && atomicAdd(&bins[bin], count) > ~count {
                add_found(job.histogram_at + 2u * bin, Wide(1u, 0u));
            }
        }
    }
    workgroupBarrier();

    for (var level = 0u; level < job.levels; level++) {
        let weight = atomicLoad(&bins[level * BINS + lane]);
        if weight != 0u {
            add_found(job.histogram_at + 2u * (level * BINS + lane), Wide(0u, weight));
        }
    }
}
