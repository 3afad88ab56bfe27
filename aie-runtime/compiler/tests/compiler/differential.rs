//! Random kernels give the same bytes on each generation as in the interpreter.

use aie_compiler::{CompileError, Generation, compile};
use aie_kernel::ir::{self, Binary, Element, Function, Op, Stop, Storage, Type, lane};
use aie_virtual::Cause;

use crate::random::{self, Noise};
use crate::rig::{Call, Rig};
use crate::shrink::shrink;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

/// The guesses that any float arithmetic involves.
fn is_about_floats(cause: &Cause) -> bool {
    matches!(cause, Cause::Guess(text) if text.contains("sum of several floats") || text.contains("IEEE"))
}

/// What the core leaves in `memory`, unless the kernel fails.
pub(crate) fn run(
    rig: &mut Rig,
    function: &Function,
    compiled: &aie_compiler::Compiled,
    memory: &[Vec<u8>],
) -> Result<Option<Vec<Vec<u8>>>, String> {
    let states = function.buffers.iter().filter(|it| it.storage == Storage::State);
    let (names, mut memory): (Vec<&str>, _) =
        (states.map(|it| &it.name[..]).collect(), memory.to_vec());
    let objects = std::slice::from_ref(compiled.object());
    let call = Call { objects, symbol: &function.name, variables: &names, ..Call::default() };
    let outcome = rig.call(&call, &mut memory);
    match outcome.incidents.iter().find(|it| !is_about_floats(it)) {
        Some(cause) => Err(cause.to_string()),
        None => Ok((!outcome.has_failed).then_some(memory)),
    }
}

/// Gives whether the code fitted the core.
fn compare(rig: &mut Rig, generation: Generation, function: &Function) -> Result<bool, String> {
    let attempt = std::panic::AssertUnwindSafe(|| compare_or_panic(rig, generation, function));
    std::panic::catch_unwind(attempt).unwrap_or_else(|_| Err("a panic".into()))
}

fn compare_or_panic(
    rig: &mut Rig,
    generation: Generation,
    function: &Function,
) -> Result<bool, String> {
    let mut noise = Noise(!function.name.trim_start_matches("random").parse::<u64>().unwrap());
    let compiled = match compile(function, generation) {
        Ok(compiled) if compiled.code_bytes() < 15 * 1024 => compiled,
        Ok(_) | Err(CompileError::TooLarge) => return Ok(false),
        Err(error) => return Err(error.to_string()),
    };

    let given = function.buffers.iter().filter(|it| !matches!(it.storage, Storage::Table(_)));
    let fill = |it: &ir::Buffer| {
        lane::to_bytes(it.element, &(0..it.len).map(|_| noise.lane(it.element)).collect::<Vec<_>>())
    };
    let mut expected: Vec<Vec<u8>> = given.map(fill).collect();
    let before = expected.clone();
    let outcome = ir::interpret(function, &mut expected);
    if matches!(outcome, Err(Stop::Malformed(_))) {
        return Ok(false);
    }
    match (outcome, run(rig, function, &compiled, &before)?) {
        (Err(Stop::Check { .. }), None) => Ok(true),
        (Ok(()), Some(actual)) => {
            for (buffer, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
                if let Some(at) = actual.iter().zip(expected).position(|(a, b)| a != b) {
                    let end = expected.len().min(at + 16);
                    return Err(format!(
                        "buffer {buffer} has {:x?} at byte {at}, not {:x?}",
                        &actual[at..end],
                        &expected[at..end]
                    ));
                }
            }
            Ok(true)
        }
        (expected, actual) => Err(format!(
            "the interpreter gave {expected:?}, and the core's failing is {}",
            actual.is_none()
        )),
    }
}

/// `AIE_KERNELS` is how many, and `AIE_SEED` which run of as many. A single one that fails is shrunk and printed.
fn random_kernels(generation: Generation) {
    let usual = if std::env::var_os("AIE_SOAK").is_some() { 100_000 } else { 25 };
    let count = setting("AIE_KERNELS").unwrap_or(usual);
    let first = setting("AIE_SEED").unwrap_or(0).wrapping_mul(count);
    let (mut rig, mut fitted, mut failures) = (Rig::new(generation), 0, Vec::new());
    for seed in (0..count).map(|it| first.wrapping_add(it)) {
        let function = random::kernel(seed);
        match compare(&mut rig, generation, &function) {
            Ok(fits) => fitted += u64::from(fits),
            Err(reason) if count > 1 => {
                failures.push(format!("AIE_SEED={seed} AIE_KERNELS=1: {reason}"))
            }
            Err(_) => {
                let small = shrink(function, |it| compare(&mut rig, generation, it).is_err());
                let listing =
                    compile(&small, generation).map(|it| it.listing()).unwrap_or_default();
                panic!("{:?}\n{small}\n{listing}", compare(&mut rig, generation, &small));
            }
        }
    }
    println!("{generation}: {fitted} of {count} kernels fitted the core and agreed");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(fitted >= count * 3 / 4, "only {fitted} of {count} kernels fit the core");
}

#[test]
fn random_kernels_on_aie1() {
    random_kernels(Generation::Aie1);
}

#[test]
fn random_kernels_on_aie2() {
    random_kernels(Generation::Aie2);
}

#[test]
fn random_kernels_on_aie2p() {
    random_kernels(Generation::Aie2p);
}

/// The first has a splat seen from within a lane, and the second one of 64 bits after a shuffle.
#[test]
fn rare_joins_of_vectors_agree() {
    for generation in [Generation::Aie2, Generation::Aie2p] {
        for function in [15_687, 91_980].map(random::kernel) {
            assert_eq!(compare(&mut Rig::new(generation), generation, &function), Ok(true));
        }
    }
}

/// Random kernels have only exact floats, so rounding is tried here.
#[test]
fn floats_round_as_on_the_host() {
    const LEN: u32 = 256;
    let mut noise = Noise(7);
    let mut float = |element| {
        let (bits, spread) = (noise.word() as u32, [1, 4, 30, 60][noise.word() as usize % 4]);
        let exponent = 127 - spread + noise.word() as u32 % (2 * spread);
        let value =
            if bits % 31 == 0 { 0.0 } else { f32::from_bits(bits & 0x807F_FFFF | exponent << 23) };
        lane::from_float(element, value)
    };
    let (single, short) = (Element::F32, Element::Bf16);
    let arithmetic = [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::Max];
    let arithmetic =
        arithmetic.into_iter().flat_map(|op| [single, short].map(|it| (Some(op), it, it)));
    let conversions = [Element::I32, Element::U32, short]
        .into_iter()
        .flat_map(|it| [(None, single, it), (None, it, single)]);
    let mut rigs = Generation::ALL.map(Rig::new);
    for ((op, from, to), lanes) in arithmetic.chain(conversions).flat_map(|it| [(it, 1), (it, 32)])
    {
        if op == Some(Binary::Div) && lanes > 1 {
            continue;
        }
        let mut builder = ir::Builder::new("floats");
        let buffers = [(from, Storage::Input), (from, Storage::Input), (to, Storage::Output)];
        let [a, b, c] =
            buffers.map(|(element, storage)| builder.buffer("x", element, LEN, storage));
        let [count, step] = [LEN / lanes, lanes].map(|it| builder.integer(Type::U32, it.into()));
        builder.counted(count, &[], |builder, index, _| {
            let index = builder.binary(Binary::Mul, index, step);
            let at = |buffer| ir::Access { buffer, index, multiple: lanes };
            let [a, b] = [a, b].map(|it| builder.load(at(it), lanes));
            let result = builder
                .op(Type::vector(to, lanes), op.map_or(Op::Convert(a), |op| Op::Binary(op, a, b)));
            builder.store(at(c), result);
            Vec::new()
        });
        let function = builder.finish().unwrap();
        let mut lanes_of = |it: Element| {
            (0..LEN).map(|_| float(if it.is_float() { it } else { single })).collect::<Vec<_>>()
        };
        let memory = [from, from, to].map(|it| lane::to_bytes(it, &lanes_of(it)));
        let mut expected = memory.clone();
        ir::interpret(&function, &mut expected).unwrap();
        for (rig, generation) in rigs.iter_mut().zip(Generation::ALL) {
            let actual = run(rig, &function, &compile(&function, generation).unwrap(), &memory)
                .unwrap()
                .unwrap();
            // Only a product of whole vectors is put together from parts.
            let bound = if (op, to) == (Some(Binary::Mul), single) && lanes > 1 {
                2f32.powi(-22)
            } else {
                0.0
            };
            for (actual, expected) in
                lane::from_bytes(to, &actual[2]).into_iter().zip(lane::from_bytes(to, &expected[2]))
            {
                let is_near =
                    |[a, b]: [f32; 2]| (a - b).abs() <= bound * b.abs() || a.is_nan() && b.is_nan();
                assert!(
                    actual == expected
                        || to.is_float()
                            && is_near([actual, expected].map(|it| lane::float(to, it))),
                    "{generation}: {op:?} of {lanes} {from} to {to} gave {actual:#x}, not {expected:#x}"
                );
            }
        }
    }
}
