// Weighs tiles within a workgroup of THREADS.

const TILE_TEAMS = TILE_THREADS / TEAM;

// What the model says of a thread's particles at the end of a row.
struct Outcome {
    log_density: vec4<Real>,
    valid: vec4<bool>,
    finite: vec4<bool>,
}

struct Weighed {
    log_weights: vec4<Real>,
    cumulative: vec4<u32>,
    sums: TileSums,
    is_invalid: bool,
}

var<workgroup> team_tops: array<Real, THREADS / TEAM>;
var<workgroup> team_weights: array<vec4<u32>, THREADS / TEAM>;
var<workgroup> team_squares: array<u32, THREADS / TEAM>;

fn stored_reals(at: vec4<u32>) -> vec4<Real> {
    return vec4(stored_real(at.x), stored_real(at.y), stored_real(at.z), stored_real(at.w));
}

fn store_words(at: vec4<u32>, words: vec4<u32>) {
    particles[at.x] = words.x;
    particles[at.y] = words.y;
    particles[at.z] = words.z;
    particles[at.w] = words.w;
}

fn words_of(reals: vec4<Real>, word: u32) -> vec4<u32> {
    return vec4(pack(reals.x)[word], pack(reals.y)[word], pack(reals.z)[word], pack(reals.w)[word]);
}

fn reals_of(top: vec4<u32>, rest: vec4<u32>) -> vec4<Real> {
    return vec4(unpack(vec2(top.x, rest.x)), unpack(vec2(top.y, rest.y)), unpack(vec2(top.z, rest.z)), unpack(vec2(top.w, rest.w)));
}

fn store_reals(at: vec4<u32>, reals: vec4<Real>) {
    store_words(at, words_of(reals, 0u));
    if WORDS == 2u {
        store_words(at + TILE, words_of(reals, 1u));
    }
}

// The log-weights that the particles at `indices` of their filter start a row with.
fn priors(tally: Tally, last: vec4<Real>, indices: vec4<u32>) -> vec4<Real> {
    let top = unpack(tally.top);
    let kept = vec4(carried(last.x, top), carried(last.y, top), carried(last.z, top), carried(last.w, top));
    let prior = select(kept, vec4(fence(0.0)), (tally.resamples != 0u) | (tally.rows == 0u));
    return select(vec4(DEAD), prior, indices < vec4(args.particles));
}

// Both reductions go over a team, and then over the teams of the tile.
fn weigh_tile(thread: u32, prior: vec4<Real>, outcome: Outcome) -> Weighed {
    let a = weigh(prior.x, outcome.log_density.x, outcome.valid.x, outcome.finite.x);
    let b = weigh(prior.y, outcome.log_density.y, outcome.valid.y, outcome.finite.y);
    let c = weigh(prior.z, outcome.log_density.z, outcome.valid.z, outcome.finite.z);
    let d = weigh(prior.w, outcome.log_density.w, outcome.valid.w, outcome.finite.w);
    let log_weights = vec4(a.log_weight, b.log_weight, c.log_weight, d.log_weight);
    let team = thread / TEAM;
    let first_team = team & ~(TILE_TEAMS - 1u);
    let is_last = thread % TEAM == TEAM - 1u;

    var top = team_max(thread, max(max(log_weights.x, log_weights.y), max(log_weights.z, log_weights.w)));
    if is_last {
        team_tops[team] = top;
    }
    workgroupBarrier();
    for (var other = 0u; other < TILE_TEAMS; other++) {
        top = max(top, team_tops[first_team + other]);
    }

    let scale = exponent(top);
    let e = quantise(log_weights.x, scale);
    let f = quantise(log_weights.y, scale);
    let g = quantise(log_weights.z, scale);
    let h = quantise(log_weights.w, scale);
    let is_distinct = vec4(0u, 1u, 2u, 3u) < vec4(WIDTH);
    let own_weights = select(vec4(0u), vec4(e.x, f.x, g.x, h.x), is_distinct);
    let own_squares = select(vec4(0u), vec4(e.y, f.y, g.y, h.y), is_distinct);
    var cumulative = team_prefix_sum(thread, own_weights);
    let team_square_sum = team_sum(thread, own_squares.x + own_squares.y + own_squares.z + own_squares.w);
    if is_last {
        team_weights[team] = cumulative;
        team_squares[team] = team_square_sum;
    }
    workgroupBarrier();
    var totals = vec4(0u);
    var squares = 0u;
    for (var other = 0u; other < TILE_TEAMS; other++) {
        let weights = team_weights[first_team + other];
        cumulative += select(vec4(0u), weights, other < team % TILE_TEAMS);
        totals += weights;
        squares += team_squares[first_team + other];
    }
    let before = vec4(0u, totals.x, totals.x + totals.y, totals.x + totals.y + totals.z);
    cumulative = select(cumulative.xxxx, cumulative + before, is_distinct);
    let sums = TileSums(pack(top), select(totals.x, before.w + totals.w, WIDTH == 4u), squares);
    return Weighed(log_weights, cumulative, sums, a.is_invalid | b.is_invalid | c.is_invalid | d.is_invalid);
}
