// A team is TEAM threads in a row that reduce their values together. Here it is a subgroup, whose width is known.

struct Invocation {
    @builtin(subgroup_id) team: u32,
    @builtin(subgroup_invocation_id) member: u32,
}

fn thread_of(invocation: Invocation) -> u32 {
    return invocation.team * TEAM + invocation.member;
}

fn team_max(thread: u32, value: Real) -> Real {
    return subgroupMax(value);
}

fn team_sum(thread: u32, value: u32) -> u32 {
    return subgroupAdd(value);
}

// Up to and including this thread.
fn team_prefix_sum(thread: u32, value: vec4<u32>) -> vec4<u32> {
    return subgroupInclusiveAdd(value);
}
