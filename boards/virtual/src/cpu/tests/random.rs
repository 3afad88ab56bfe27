//! Random programs, run in ways that must not differ.

use aie_isa::decode;
use aie_isa::table::Value;

use super::*;
use crate::cpu::machine::WARM_UP_CYCLES;

/// Words in an operation's family that mark it as one that steers, waits or stops.
const NOT_STRAIGHT: &str = "j ja jal jal_reg jl ret beqz bnez jz jnz jnzd done event acq rel ss ms \
    scd mcd tm cntr stream_get stream_put packet_header control_header fill pop flush 512 544 576";

/// Valid both as a shuffle mode and as a multiplier configuration.
const MODES: [u32; 5] = [0x08, 0x10, 0x12, 0x18, 0x1A];

/// Operations that run on the registers that [`outcome`] sets, and write none that decide that.
fn vocabulary(rig: &mut Rig, noise: &mut Noise) -> Vec<String> {
    let mut texts = Vec::new();
    let mut families = std::collections::HashMap::<_, u32>::new();
    while texts.len() < 200 {
        let Ok(bundle) = decode(rig.isa, &noise.value::<[u8; 16]>()) else { continue };
        for operation in bundle.operations() {
            let mut words = operation.row.family.split('.');
            let steers = words.any(|word| NOT_STRAIGHT.split_whitespace().any(|w| w == word));
            let upsets = operation.operands().any(|(operand, value)| {
                let Value::Register(register) = value else { return false };
                operand.stages.write.is_some() && ["le", "crsat", "crrnd"].contains(&register.name)
            });
            let seen = families.entry(operation.row.family).or_default();
            if !steers && !upsets && *seen < if rig.isa == Generation::Aie1 { 12 } else { 2 } {
                *seen += 1;
                texts
                    .extend(outcome(rig, &operation.to_string(), 0).map(|_| operation.to_string()));
            }
        }
    }
    texts
}

/// Every register and some memory after `source`, unless it stops on an operand's value.
fn outcome(rig: &mut Rig, source: &str, seed: u64) -> Option<Vec<u32>> {
    let mut noise = Noise(seed);
    let (scalars, vectors, memory) = match rig.isa {
        Generation::Aie1 => (16, 0x3_0530..0x3_07B0, 0x3_8000),
        _ => (32, 0x3_0000..0x3_0B00, 0x7_0000),
    };
    rig.prepare(source);
    for offset in vectors.step_by(4).chain((0x300..0x500).step_by(4)) {
        rig.write(offset, noise.word());
    }
    for index in 0..scalars {
        rig.set(&format!("r{index}"), MODES[noise.word() as usize % MODES.len()]);
        rig.set(&format!("p{}", index % 8), memory + 0x400).set("sp", memory + 0x500);
    }
    let finished = rig.run().read(STATUS) & DONE != 0;
    let end = match rig.isa {
        Generation::Aie1 => 0x3_07B0,
        Generation::Aie2 => 0x3_1240,
        Generation::Aie2p => 0x3_14C0,
    };
    let pc = rig.offset("pc");
    let offsets = (0x3_0000..end).chain(0x300..0x500).step_by(4).filter(|&offset| offset != pc);
    let state = offsets.map(|offset| rig.read(offset)).collect();
    rig.write_bytes(0, &[0; 0x1000]);
    finished.then_some(state)
}

/// Runs random programs as each of two `spellings` writes them.
fn compare(spellings: impl Fn(Generation, &[&str], u32) -> [String; 2]) {
    for isa in Generation::ALL {
        let mut noise = Noise(1);
        let vocabulary = vocabulary(&mut Rig::empty(isa), &mut noise);
        let mut rigs = [Rig::empty(isa), Rig::empty(isa)];
        let mut compared = 0;
        for seed in 0..60 {
            let pick = |_| vocabulary[noise.word() as usize % vocabulary.len()].as_str();
            let lines: Vec<_> = (0..24).map(pick).collect();
            let [first, second] = spellings(isa, &lines, noise.word());
            let expected = outcome(&mut rigs[0], &first, seed);
            assert!(expected == outcome(&mut rigs[1], &second, seed), "{isa}:\n{second}");
            compared += u32::from(expected.is_some());
        }
        assert!(compared > 30, "{isa}: only {compared} programs ran to their end");
    }
}

#[test]
fn scheduled_code_acts_as_if_each_bundle_ran_alone() {
    compare(|_, lines, _| [lines.join(&format!("\n{}", "nop\n".repeat(12))), lines.join("\n")]);
}

/// Values that cross from one block to the next escape the optimiser, so this checks that too.
#[test]
fn where_a_block_ends_changes_nothing() {
    compare(|_, lines, random| {
        let lead_in = "nop\n".repeat(104 + random as usize % 24);
        ["", &lead_in].map(|lead_in| format!(".raw\n{lead_in}{}\n.endraw", lines.join("\n")))
    });
}

/// A core unrolls its loops only once it has run for a while.
#[test]
fn unrolling_a_loop_changes_nothing() {
    compare(|isa, lines, random| {
        let set = if isa == Generation::Aie1 { "mov.s12" } else { "movxm" };
        let usable = lines.iter().filter(|line| !["lc", "ls"].iter().any(|it| line.contains(it)));
        let body = Vec::from_iter(usable.take(random as usize / 64 % 3).copied()).join("\n");
        let walk = "lda r14, [p6], #4\nst r14, [p7], #-4\nlda r15, [p6], #4";
        let rounds = format!("{set} lc, #{}\n.loop\n{walk}\n{body}\n.endloop", 1 + random % 40);
        let wait = "nop\n".repeat(100);
        [1, WARM_UP_CYCLES / 100]
            .map(|waits| format!("{set} lc, #{waits}\n.loop\n{wait}.endloop\n{rounds}"))
    });
}

#[test]
fn random_bytes_never_panic() {
    let mut noise = Noise(2);
    for isa in Generation::ALL {
        let mut rig = Rig::empty(isa);
        for _ in 0..1500 {
            let code = std::iter::repeat_with(|| noise.value::<[u8; 16]>())
                .filter_map(|bytes| Some(bytes[..decode(isa, &bytes).ok()?.size()].to_vec()));
            let mut code = code.take(6).collect::<Vec<_>>().concat();
            code.extend([0x11; 16]);
            rig.prepare("").set("r1", noise.word()).set("s0", noise.word()).set("pc", 16);
            rig.write_bytes(PROGRAM + 16, &code).write(CONTROL, 1).platform.run(&NoMemory);
            assert!(rig.get::<u32>("pc") < 1 << 20);
        }
    }
}
