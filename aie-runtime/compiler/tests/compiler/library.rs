//! Kernels from source: what the compiler says of them, and the forms that random ones seldom have.

use aie_compiler::{CompileError, Generation, compile};
use aie_kernel::ir::{self, Element, Function, Storage, lane};
use aie_kernel::{Kernel, bf16, kernel, library};

use crate::differential::run;
use crate::random::Noise;
use crate::rig::{Call, Rig};

/// Floats are quarters from -2 to 2, so that their sums of products are exact.
fn agrees_everywhere(function: &Function) {
    let mut noise = Noise(1);
    let mut lane = |it: Element| match it.is_float() {
        true => lane::from_float(it, (noise.word() % 17) as f32 / 4.0 - 2.0),
        false => noise.lane(it),
    };
    let given =
        function.buffers.iter().filter(|it| matches!(it.storage, Storage::Input | Storage::Output));
    let memory = Vec::from_iter(given.map(|it| {
        lane::to_bytes(it.element, &Vec::from_iter((0..it.len).map(|_| lane(it.element))))
    }));
    let mut expected = memory.clone();
    ir::interpret(function, &mut expected).unwrap();
    for generation in Generation::ALL {
        let compiled = compile(function, generation).unwrap();
        let actual = run(&mut Rig::new(generation), function, &compiled, &memory).unwrap();
        assert!(actual.unwrap() == expected, "{} differs on {generation}", function.name);
    }
}

#[test]
fn joined_loops_of_odd_counts_give_the_product() {
    let (lengths, inner) = ([16 * 32, 32 * 24, 16 * 24], [("inner", 32)]);
    agrees_everywhere(&library::matmul_i16::<true>::function(&lengths, &inner).unwrap());
}

#[test]
fn a_long_filter_fits_the_registers() {
    agrees_everywhere(
        &library::fir::<32>::function(&[32, 128, 32, 128], &[("shift", 15)]).unwrap(),
    );
}

#[test]
fn float_arithmetic_is_called_where_there_is_no_room_for_it() {
    let function = library::gelu::function(&[64; 2], &[]).unwrap();
    assert!(compile(&function, Generation::Aie1).unwrap().listing().contains("FloatAdd"));
    agrees_everywhere(&function);
}

#[test]
fn the_report_names_each_loop_and_what_limits_it() {
    let function =
        library::matmul_bf16::<f32, true>::function(&[2048, 4096, 2048], &[("inner", 64)]);
    let compiled = compile(&function.unwrap(), Generation::Aie2).unwrap();
    let [product] = compiled.loops() else { panic!("{:?}", compiled.loops()) };
    assert_eq!((product.rounds, product.cycles, product.bound), (Some(16), 64, Some(64)));
    assert!(product.file.ends_with("matrix.rs") && product.limit == "the `vec` slot", "{product}");
    assert!(compiled.listing().contains("matrix.rs:"));

    let function = library::add::<bf16>::function(&[1024; 3], &[]).unwrap();
    assert_eq!(compile(&function, Generation::Aie2).unwrap().loops()[0].limit, "the `lda` slot");
}

const LINE: u32 = line!();
#[kernel]
fn quotients(x: &[u32; 64], y: &mut [u32; 64]) {
    for (x, y) in x.iter().zip(y) {
        *y = 1000 / (x | 1);
    }
}

#[test]
fn the_report_counts_the_compilers_own_loops_in_the_users() {
    let function = quotients::function(&[64; 2], &[]).unwrap();
    for generation in Generation::ALL {
        let compiled = compile(&function, generation).unwrap();
        let [report] = compiled.loops() else { panic!("{:?}", compiled.loops()) };
        assert_eq!((report.line, report.rounds, report.bound), (LINE + 3, Some(64), None));
        let objects = std::slice::from_ref(compiled.object());
        let call = Call { objects, symbol: "quotients", is_timed: true, ..Call::default() };
        let outcome = Rig::new(generation).call(&call, &mut [vec![3; 256], vec![0; 256]]);
        let run = outcome.bundles;
        assert!(compiled.cycles() <= outcome.cycles, "{outcome:?}");
        // The rest is the code that calls it.
        assert!((0..40).contains(&(run as i64 - compiled.cycles() as i64)), "{run}: {compiled:?}");
        assert_eq!(compiled.cycles() / 64, report.cycles.into());
    }
}

#[kernel]
fn long(x: &mut [u32; 64]) {
    #[unroll]
    for i in 0..64 {
        #[unroll]
        for j in 0..16 {
            x[i] = x[i].wrapping_mul(x[j]) ^ x[(i + j) % 64] >> 3;
        }
    }
}

#[test]
fn code_that_outgrows_a_core_is_refused() {
    let function = long::function(&[64], &[]).unwrap();
    assert_eq!(compile(&function, Generation::Aie2).unwrap_err(), CompileError::TooLarge);
}
