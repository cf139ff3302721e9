// What the three kernels of a summary share. `src/gpu/summarise.rs` lays out their note and their findings.
//
// Each quantile is found a byte at a time: `histogram` weighs the next byte of the keys that match so far, and `pick`
// chooses one. A job is up to eight quantiles of one subject; a subject's first three are its least value, its
// greatest and its median. `moments` comes last.

@group(0) @binding(8) var<storage, read_write> findings: array<atomic<u32>>;

const JOB_LEVELS = 8u;
const BINS = 256u;
// A job's findings: for each level its key and its rank, then six sums. The jobs' histograms come before all findings.
const JOB_WORDS = 4u * JOB_LEVELS + 12u;

struct Job {
    plane: u32,
    is_int: bool,
    is_centred: bool,
    centre: Real,
    levels: u32,
    // Whether it has its subject's first levels, where its levels are in `notes`, and where its findings go.
    is_first: bool,
    levels_at: u32,
    findings_at: u32,
    histogram_at: u32,
}

// The note: first slot, plane of log-weights, where the jobs are, where the findings go, then each filter's scale.
fn job_of(index: u32) -> Job {
    let at = args.note + notes[args.note + 2u] + (args.row + index) * (5u + JOB_LEVELS);
    let kind = notes[at + 1u];
    let findings_at = notes[args.note + 3u] + (args.row + index) * JOB_WORDS;
    let centre = unpack(vec2(notes[at + 2u], notes[at + 3u]));
    return Job(notes[at], (kind & 1u) != 0u, (kind & 2u) != 0u, centre, notes[at + 4u], (kind & 4u) != 0u, at + 5u, findings_at, index * JOB_LEVELS * BINS * 2u);
}

fn found(at: u32) -> Wide {
    return Wide(atomicLoad(&findings[at]), atomicLoad(&findings[at + 1u]));
}

fn add_found(at: u32, amount: Wide) {
    let carry = u32(atomicAdd(&findings[at + 1u], amount.y) > ~amount.y);
    if amount.x + carry != 0u {
        atomicAdd(&findings[at], amount.x + carry);
    }
}

// A value's words, changed so that they sort as one unsigned integer.
fn key_of(words: vec2<u32>, is_int: bool) -> Wide {
    let flips = !is_int & (i32(words.x) < 0);
    return words ^ select(Wide(0x80000000u, 0u), Wide(0xffffffffu, 0xffffffffu * (WORDS - 1u)), flips);
}

fn words_of_key(key: Wide, is_int: bool) -> vec2<u32> {
    return key ^ key_of(Wide(~key.x, 0u), is_int) ^ Wide(~key.x, 0u);
}

// The words of a particle's value.
fn sampled_words(job: Job, tile: u32, lane: u32) -> vec2<u32> {
    let at = plane_at(tile, job.plane) + lane;
    let words = vec2(particles[at], particles[at + TILE] * (WORDS - 1u) * u32(!job.is_int));
    if job.is_centred {
        return pack(centred(unpack(words), job.centre));
    }
    return words;
}

struct Sample {
    weight: Real,
    count: u32,
}

fn sample(tile: u32, lane: u32) -> Sample {
    let slot = slot_of(tile);
    let scale_at = args.note + 4u + 2u * (slot - notes[args.note]);
    let plane = notes[args.note + 1u];
    let top = unpack(tallies[slot].top * u32(plane == LOG_WEIGHTS));
    let weight = pooled_weight(stored_real(plane_at(tile, plane) + lane), top, unpack(vec2(notes[scale_at], notes[scale_at + 1u])));
    let exists = ((tile - slot * args.tiles) * TILE + lane < args.particles) & (tallies[slot].fate == RUNNING);
    return Sample(weight, rounded_weight(weight) * u32(exists));
}

// The tiles of a workgroup: an equal share of those of the dispatch.
fn tiles_of(group: vec3<u32>, groups: vec3<u32>) -> vec2<u32> {
    let first = group_index(group, groups) * args.share;
    return args.first + min(vec2(first, first + args.share), vec2(args.count));
}

// The bytes of a key that the passes so far have settled. `args.rows` counts those passes.
fn settled(key: Wide) -> Wide {
    return key & ~wide_shift_down(Wide(0xffffffffu, 0xffffffffu), 8u * args.rows);
}
