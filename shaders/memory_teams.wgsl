// The teams of subgroup_teams.wgsl for any adapter, through workgroup memory. A barrier must come between two calls of the
// same function.

struct Invocation {
    @builtin(local_invocation_index) thread: u32,
}

var<workgroup> member_reals: array<Real, THREADS>;
var<workgroup> member_words: array<u32, THREADS>;
var<workgroup> member_vectors: array<vec4<u32>, THREADS>;

fn thread_of(invocation: Invocation) -> u32 {
    return invocation.thread;
}

fn team_max(thread: u32, value: Real) -> Real {
    member_reals[thread] = value;
    workgroupBarrier();
    var result = value;
    for (var member = 0u; member < TEAM; member++) {
        result = max(result, member_reals[(thread & ~(TEAM - 1u)) + member]);
    }
    return result;
}

fn team_sum(thread: u32, value: u32) -> u32 {
    member_words[thread] = value;
    workgroupBarrier();
    var sum = 0u;
    for (var member = 0u; member < TEAM; member++) {
        sum += member_words[(thread & ~(TEAM - 1u)) + member];
    }
    return sum;
}

fn team_prefix_sum(thread: u32, value: vec4<u32>) -> vec4<u32> {
    member_vectors[thread] = value;
    workgroupBarrier();
    var sum = vec4(0u);
    for (var member = 0u; member < TEAM; member++) {
        let other = (thread & ~(TEAM - 1u)) + member;
        sum += select(vec4(0u), member_vectors[other], other <= thread);
    }
    return sum;
}
