// Settles the next byte of each level's key, and clears the histograms. LINE threads serve a level, with RUN bins each.

const LINE = 32u;
const RUN = BINS / LINE;

var<workgroup> run_weights: array<Wide, LINE * JOB_LEVELS>;

// `rank` in `src/bank/summary.rs`. The second level of a subject is its greatest value.
fn first_rank(job: Job, level: u32, total: Wide) -> Wide {
    let share = notes[job.levels_at + level];
    let rank = wide_add(wide_add(wide_product(total.x, share), Wide(0u, wide_product(total.y, share).x)), Wide(0u, 1u));
    return select(rank, total, job.is_first & (level == 1u));
}

@compute @workgroup_size(LINE * JOB_LEVELS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let job = job_of(group.z);
    let level = thread / LINE;
    let at = job.findings_at + 4u * level;
    let prefix = found(at);
    var rank = found(at + 2u);
    var leader = level;
    for (var other = JOB_LEVELS; other > 0u; other--) {
        leader = select(leader, other - 1u, all(found(job.findings_at + 4u * (other - 1u)) == prefix));
    }
    let first_bin = thread % LINE * RUN;
    let bins_at = job.histogram_at + 2u * (leader * BINS + first_bin);
    var weights: array<Wide, RUN>;
    var weight = Wide();
    for (var bin = 0u; bin < RUN; bin++) {
        weights[bin] = found(bins_at + 2u * bin);
        weight = wide_add(weight, weights[bin]);
    }
    run_weights[thread] = weight;
    storageBarrier();
    workgroupBarrier();

    var before = Wide();
    var total = Wide();
    for (var other = 0u; other < LINE; other++) {
        before = select(before, total, other == thread % LINE);
        total = wide_add(total, run_weights[level * LINE + other]);
    }
    if args.rows == 0u {
        rank = first_rank(job, level, total);
    }
    if level < job.levels && wide_less(before, rank) && !wide_less(wide_add(before, weight), rank) {
        var bin = 0u;
        rank = wide_subtract(rank, before);
        for (var other = 0u; other < RUN - 1u; other++) {
            let is_past = (bin == other) & wide_less(weights[other], rank);
            rank = select(rank, wide_subtract(rank, weights[other]), is_past);
            bin += u32(is_past);
        }
        let key = prefix | wide_shift_down(Wide((first_bin + bin) << 24u, 0u), 8u * args.rows);
        atomicStore(&findings[at], key.x);
        atomicStore(&findings[at + 1u], key.y);
        atomicStore(&findings[at + 2u], rank.x);
        atomicStore(&findings[at + 3u], rank.y);
    }
    if leader == level {
        for (var word = 0u; word < 2u * RUN; word++) {
            atomicStore(&findings[bins_at + word], 0u);
        }
    }
}
