// Runs a stretch of instructions some times over, with a thread for each particle. `execute` is generated.
// The dispatch's note is: first instruction, end, substep, turns, and the tape's words for each turn.

const INSTRUCTION_WORDS = 6u;

var<private> own_tile: u32;
var<private> lane: u32;
var<private> slot: u32;
var<private> tape_at: u32;

// The top three bits of an operand say where it is: see `Space` in `src/gpu/bytecode.rs`.
fn operand_word(operand: u32) -> u32 {
    let index = operand & 0x1fffffffu;
    switch operand >> 29u {
        case 0u: { return file[file_at(own_tile, index) + lane]; }
        case 1u: { return tables[index]; }
        case 2u: { return members[slot * MEMBER_WORDS + index]; }
        case 3u: { return tape[tape_at + index]; }
        case 4u: {
            if tallies[slot].resamples != 0u {
                return spare[spare_at(own_tile, index) + lane];
            }
            return particles[plane_at(own_tile, index) + lane];
        }
        default: {
            let tally = tallies[slot];
            let kept = carried(stored_real(plane_at(own_tile, LOG_WEIGHTS) + lane), unpack(tally.top));
            return pack(kept)[index & 1u] * u32((tally.resamples == 0u) & (tally.rows != 0u));
        }
    }
}

fn operand(code: u32) -> vec2<u32> {
    if WORDS == 1u {
        return vec2(operand_word(code), 0u);
    }
    return vec2(operand_word(code), operand_word(code + 1u));
}

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    own_tile = args.first + group_index(group, groups);
    slot = slot_of(own_tile);
    lane = thread;
    let particle = (own_tile - slot * args.tiles) * TILE + lane;
    if own_tile - args.first >= args.count || particle >= args.particles || tallies[slot].fate != RUNNING {
        return;
    }
    var draw = draw_of(slot, args.row, particle);
    for (var turn = 0u; turn < notes[args.note + 3u]; turn++) {
        draw.substep = notes[args.note + 2u] + turn;
        tape_at = args.tape_at + turn * notes[args.note + 4u];
        for (var index = notes[args.note]; index < notes[args.note + 1u]; index++) {
            let at = CODE + index * INSTRUCTION_WORDS;
            let operands = array(operand(tables[at + 2u]), operand(tables[at + 3u]), operand(tables[at + 4u]));
            let result = execute(tables[at] >> 1u, operands, at_site(draw, tables[at + 5u]));
            let place = file_at(own_tile, tables[at + 1u]) + lane;
            file[place] = result.x;
            if (tables[at] & 1u) != 0u {
                file[place + TILE] = result.y;
            }
        }
    }
    if loops_ran_out() {
        tallies[slot].flags = CUT_SHORT;
    }
}
