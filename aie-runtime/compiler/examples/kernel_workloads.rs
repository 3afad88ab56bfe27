//! The `kernel/` rows of `cargo xtask bench`: library kernels on a timed core of the model.
//!
//! `kernel_workloads NAME` prints our figure and the baseline, and `kernel_workloads NAME listing`
//! the code. `kernel_workloads NAME compile` only compiles. The vendors' code is run if
//! `AIE_CORPUS` has it, and otherwise the figures recorded here stand in.

#[path = "../tests/compiler/rig.rs"]
mod rig;

use aie_compiler::Generation::{self, Aie1, Aie2, Aie2p};
use aie_compiler::{Compiled, Object, compile};
use aie_kernel::ir::{self, Element, Function, lane};
use aie_kernel::{Kernel, bf16, library};

use self::rig::{Call, Outcome, Rig};

const LEN: usize = 1024;

/// A function of the vendors' compilers: its files, its name, which of our arguments it takes in
/// which order, and its cycles.
struct Vendor(&'static [&'static str], &'static str, &'static [usize], u64);

const SCALE_I16: Vendor =
    Vendor(&["link_scale/kernel.o"], "vector_scalar_mul_int16_vector", &[0, 2, 1], 80);
const SCALE_I32: Vendor =
    Vendor(&["link_scale/kernel.o"], "vector_scalar_mul_int32_vector", &[0, 2, 1], 282);
const SUM: Vendor = Vendor(&["link_reduce_add/kernel.o"], "reduce_add_vector", &[0, 1], 299);
const ADD: Vendor = Vendor(&["object_add_bf16/kernel.o"], "add_kernel", &[0, 1, 2], 430);
const EXP: Vendor =
    Vendor(&["link_exp/kernel.o", "link_exp/tables.o"], "exp_bf16_1024", &[0, 1], 3961);
/// Its worst relative error, in millionths.
const EXP_ERROR: u64 = 12_376;

fn ir<K: Kernel>(lengths: &[usize], constants: &[(&str, i64)]) -> Function {
    K::function(lengths, constants).unwrap()
}

fn filter(width: usize) -> Function {
    ir::<library::filter_3x3>(&[width, width, width, 9, width], &[("shift", 4)])
}

fn workload(name: &str) -> (Function, Generation) {
    let cube = |side: usize| [side * side; 3];
    match name {
        "scale-i16" => (ir::<library::scale<i16>>(&[LEN, 1, LEN], &[]), Aie2),
        "scale-i32" => (ir::<library::scale<i32>>(&[LEN, 1, LEN], &[]), Aie2),
        "sum-i32" => (ir::<library::sum<i32, i32>>(&[LEN, 1], &[]), Aie2),
        "add-bf16" => (ir::<library::add<bf16>>(&[LEN; 3], &[]), Aie2),
        "exp-bf16" | "exp-bf16-error" => (ir::<library::exp<bf16>>(&[LEN; 2], &[]), Aie2),
        "filter-3x3" => (filter(1920), Aie2),
        "matmul-bf16" => (
            ir::<library::matmul_bf16<f32, true>>(&[32 * 64, 64 * 64, 32 * 64], &[("inner", 64)]),
            Aie2,
        ),
        "matmul-bf16-aie2p" => (
            ir::<library::matmul_bf16_wide<f32, true>>(
                &[32 * 64, 64 * 64, 32 * 64],
                &[("inner", 64)],
            ),
            Aie2p,
        ),
        "matmul-i16" => (ir::<library::matmul_i16<false>>(&cube(32), &[("inner", 32)]), Aie2),
        "matmul-i8" => (ir::<library::matmul_i8<false>>(&cube(64), &[("inner", 64)]), Aie2),
        "matmul-i8-aie2p" => (ir::<library::matmul_i8<false>>(&cube(64), &[("inner", 64)]), Aie2p),
        "fir-i16" => (ir::<library::fir<32>>(&[32, LEN, 32, LEN], &[("shift", 15)]), Aie2),
        "add-i32-aie1" => (ir::<library::add<i32>>(&[LEN; 3], &[]), Aie1),
        _ => panic!("there is no workload `{name}`"),
    }
}

/// Small numbers, whose sums of products are exact even as floats.
fn arguments(function: &Function) -> Vec<Vec<u8>> {
    let mut state = 1u32;
    let mut next = |element: Element| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let value = (state as i32 >> 24) as i16;
        match element.is_float() {
            true => lane::from_float(element, f32::from(value) / 16.0),
            false => lane::from_integer(element, value.into()),
        }
    };
    let arguments = function
        .buffers
        .iter()
        .filter(|it| matches!(it.storage, ir::Storage::Input | ir::Storage::Output));
    arguments
        .map(|it| {
            lane::to_bytes(it.element, &Vec::from_iter((0..it.len).map(|_| next(it.element))))
        })
        .collect()
}

/// From the function's first bundle to the last delay slot of its return.
fn timed(generation: Generation, call: Call<'_>, memory: &mut [Vec<u8>]) -> Outcome {
    const RETURN: u64 = 6;
    let empty = aie_isa::assemble_relocatable(generation, ".global empty\nempty: ret lr").unwrap();
    let call = Call { is_timed: true, ..call };
    let around = Rig::new(generation)
        .call(&Call { objects: &[empty], symbol: "empty", ..call }, memory)
        .cycles
        - RETURN;
    let outcome = Rig::new(generation).call(&call, memory);
    assert!(!outcome.has_failed, "{:?}", outcome.incidents);
    Outcome { cycles: outcome.cycles - around, bundles: outcome.bundles - around, ..outcome }
}

/// Runs our code, which must do what the interpreter does.
fn ours(function: &Function, generation: Generation) -> Outcome {
    let objects = [compile(function, generation).unwrap().object().clone()];
    let (mut memory, mut expected) = (arguments(function), arguments(function));
    let call = Call { objects: &objects, symbol: &function.name, ..Call::default() };
    let outcome = timed(generation, call, &mut memory);
    ir::interpret(function, &mut expected).unwrap();
    assert!(memory == expected, "the core and the interpreter differ");
    outcome
}

/// What `measure` makes of a call of the vendor's code, if the corpus has that.
fn theirs(Vendor(files, symbol, ..): &Vendor, measure: impl Fn(Call<'_>) -> u64) -> Option<u64> {
    let corpus = std::path::PathBuf::from(std::env::var_os("AIE_CORPUS")?);
    let read = |file| Some(Object::from_elf(&std::fs::read(corpus.join(file)).ok()?).unwrap());
    let objects: Vec<Object> = files.iter().map(read).collect::<Option<_>>()?;
    Some(measure(Call { objects: &objects, symbol, number: Some(LEN as u32), ..Call::default() }))
}

/// The worst relative error of an exponential over every bf16 from -87 to 87, in millionths.
fn exp_error(call: Call<'_>) -> u64 {
    let value = |bits| f64::from(lane::float(Element::Bf16, bits));
    let inputs = Vec::from_iter((0..1 << 16).filter(|&bits| value(bits).abs() <= 87.0));
    let (mut rig, mut worst) = (Rig::new(Aie2), 0);
    for x in inputs.chunks(LEN) {
        let mut memory = [lane::to_bytes(Element::Bf16, x), Vec::new()];
        memory.iter_mut().for_each(|bytes| bytes.resize(2 * LEN, 0));
        rig.call(&call, &mut memory);
        for (&x, y) in x.iter().zip(lane::from_bytes(Element::Bf16, &memory[1])) {
            let error = (value(y) / value(x).exp() - 1.0).abs();
            worst = worst.max(if error.is_nan() { u64::MAX } else { (error * 1e6) as u64 });
        }
    }
    worst
}

#[inline(never)]
fn measured(name: &str) -> Compiled {
    let (function, generation) = workload(name);
    compile(&function, generation).unwrap()
}

fn figures(name: &str, function: &Function, generation: Generation) -> [u64; 2] {
    let Outcome { cycles, bundles, .. } = ours(function, generation);
    let beside = |vendor: Vendor| {
        let memory =
            || Vec::from_iter(vendor.2.iter().map(|&at| arguments(function).swap_remove(at)));
        [
            cycles,
            theirs(&vendor, |call| timed(Aie2, call, &mut memory()).cycles).unwrap_or(vendor.3),
        ]
    };
    // A multiplier at its peak would take as many cycles as the first figure.
    let of_peak = |products: usize, each_cycle: usize| [(products / each_cycle) as u64, cycles];
    match name {
        "scale-i16" => beside(SCALE_I16),
        "scale-i32" => beside(SCALE_I32),
        "sum-i32" => beside(SUM),
        "add-bf16" => beside(ADD),
        "exp-bf16" => beside(EXP),
        "exp-bf16-error" => {
            let objects = [measured(name).object().clone()];
            let call = Call { objects: &objects, symbol: &function.name, ..Call::default() };
            [exp_error(call), theirs(&EXP, exp_error).unwrap_or(EXP_ERROR)]
        }
        "filter-3x3" => [(cycles - ours(&filter(960), generation).cycles).div_ceil(960 / 32), 22],
        "matmul-bf16" => [bundles, 1273],
        // AMD's compiled product also takes 32 lanes at a time.
        "matmul-bf16-aie2p" => of_peak(32 * 64 * 64, 32),
        "matmul-i16" => of_peak(32 * 32 * 32, 64),
        "matmul-i8" => of_peak(64 * 64 * 64, 256),
        "matmul-i8-aie2p" => of_peak(64 * 64 * 64, 512),
        "fir-i16" => of_peak(32 * LEN, 64),
        // The AIE1 sum has a whole design for its baseline, which `cargo xtask bench` runs.
        _ => [cycles, 0],
    }
}

fn main() {
    let (name, mode) = (std::env::args().nth(1).unwrap_or_default(), std::env::args().nth(2));
    match mode.as_deref() {
        Some("compile") => drop(measured(&name)),
        Some(_) => {
            let compiled = measured(&name);
            println!("{}", compiled.listing());
            compiled.loops().iter().for_each(|report| println!("{report}"));
            println!(
                "{} bytes of code, and {} of stack",
                compiled.code_bytes(),
                compiled.stack_bytes()
            );
        }
        None => {
            let (function, generation) = workload(&name);
            let [ours, baseline] = figures(&name, &function, generation);
            println!("{ours} {baseline}");
        }
    }
}
