//! Random legal graphs give what direct evaluation gives.

use aie_runtime::graph::GraphError;
use aie_runtime::{Device, Program};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::recipe::{Cooked, FULL_RATE, Reading, Recipe, Stage, Stream};
use crate::{LONG, board, tile};

const JOBS: usize = 2;
const ONE_RATE: &[usize] = &[FULL_RATE];
const MIXED_RATES: &[usize] = &[1, 2, 3, FULL_RATE, FULL_RATE, FULL_RATE];

fn stream(rates: &'static [usize]) -> impl Strategy<Value = Stream> {
    (1..12usize, select(rates)).prop_map(|(len, rate)| Stream { len, rate })
}

fn recipe(for_npu: bool, rates: &'static [usize]) -> impl Strategy<Value = Recipe> {
    let index = || 0..1000usize;
    let reading = prop_oneof![
        4 => index().prop_map(|fifo| Reading::Window(fifo, 1)),
        1 => index().prop_map(|fifo| Reading::Window(fifo, 2)),
        1 => (index(), 1..3usize).prop_map(|(fifo, firings)| Reading::Delayed(fifo, firings)),
        1 => (index(), index()).prop_map(|(fifo, part)| Reading::Part(fifo, part)),
    ];
    let pin = prop::option::weighted(0.1, (1..9u8).prop_map(|row| tile(0, row)));
    let kernel = (vec(reading, 1..4), vec(stream(rates), 1..3), any::<bool>(), pin);
    let stage = prop_oneof![
        6 => kernel.prop_map(|(reads, writes, in_rust, pin)| Stage::Kernel { reads, writes, in_rust, pin }),
        1 => vec(index(), 1..5).prop_map(Stage::Join),
    ];
    let stages = vec(stage, if for_npu { 1..8 } else { 1..13 });
    let depths = vec(prop::option::weighted(0.3, 0..2usize), 40);
    let frame = prop::option::of(select(vec![1, 2, 3, 6]));
    (vec(1..12usize, 1..4), stages, depths, frame, any::<bool>()).prop_map(
        move |(inputs, mut stages, depths, frame, allows_rust)| {
            for (n, stage) in (0..).zip(&mut stages) {
                if let Stage::Kernel { pin: Some(pin), .. } = stage {
                    *pin = match for_npu {
                        true => tile(1 + n % 4, 2 + n / 4 * 2 + pin.row.0 % 2),
                        false => tile(1 + 2 * n, pin.row.0),
                    };
                }
            }
            // With mixed rates, what depth is enough and how long a round is are the graph's to find.
            let (depths, frame) =
                if rates == ONE_RATE { (depths, frame) } else { (Vec::new(), None) };
            Recipe { inputs, stages, depths, frame, allows_rust, for_npu }
        },
    )
}

/// 24 kernels in the west send 48 FIFOs, shuffled, to 24 in the east. Only 36 wires lead there.
fn shuffle(rates: &'static [usize]) -> impl Strategy<Value = Recipe> {
    const SIDE: usize = 24;
    let order = Just(Vec::from_iter(1..=2 * SIDE)).prop_shuffle();
    // Some western kernels also read an earlier one's FIFO, so bundles span stages.
    let extra = vec(prop::option::weighted(0.2, 0..1000usize), SIDE);
    (order, vec(stream(rates), 2 * SIDE), extra, vec(1..3usize, 2 * SIDE)).prop_map(
        |(order, streams, extra, windows)| {
            let at = |west: u8, step: u8, n: usize| {
                Some(tile(west + step * (n as u8 / 8), 1 + n as u8 % 8))
            };
            let kernel = |reads, writes, pin| Stage::Kernel { reads, writes, in_rust: false, pin };
            let senders = (0..SIDE).map(|n| {
                let reads = vec![Reading::Window(extra[n].unwrap_or(0), 1)];
                kernel(reads, streams[2 * n..][..2].to_vec(), at(2, 1, n))
            });
            let receivers = (0..SIDE).map(|n| {
                let mut reads: Vec<_> =
                    (2 * n..2 * n + 2).map(|it| Reading::Window(order[it], windows[it])).collect();
                reads.extend((n % 8 != 0).then_some(Reading::Window(2 * SIDE + n, 1)));
                kernel(reads, vec![Stream { len: 2, rate: FULL_RATE }], at(10, 2, n))
            });
            Recipe {
                inputs: vec![3],
                stages: senders.chain(receivers).collect(),
                ..Recipe::default()
            }
        },
    )
}

/// Builds the graph, runs two jobs, and compares each output with direct evaluation.
fn compare(device: &Device, recipe: &Recipe, seed: u32) -> Result<Option<Program>, TestCaseError> {
    let cooked @ Cooked { graph, streams, outputs, .. } = &recipe.cook();
    let values = |(n, &len): (usize, &usize)| {
        let words = aie_tests::words(u64::from(seed) + n as u64, JOBS * FULL_RATE * len);
        words.into_iter().map(u32::cast_signed).collect()
    };
    let inputs: Vec<Vec<i32>> = recipe.inputs.iter().enumerate().map(values).collect();
    let (mut program, expected) =
        match (graph.build(device.info().chip), cooked.evaluate(&inputs, JOBS)) {
            (Ok(program), Some(expected)) => (program, expected),
            (Err(GraphError::Cycle { .. }), None) => return Ok(None),
            (Err(error @ GraphError::DoesNotFit { .. }), _) if recipe.for_npu => {
                return Err(TestCaseError::reject(error.to_string()));
            }
            (built, expected) => {
                panic!("{:?}, and evaluation ends: {}", built.map(drop), expected.is_some())
            }
        };
    if !recipe.allows_rust && !recipe.for_npu {
        program = Program::from_bytes(program.to_airbin().unwrap()).unwrap();
    }

    let run = |design: &aie_runtime::Design, job: usize| -> aie_runtime::Result<()> {
        let (pool, port) = (design.device().pool(), |name: String| design.port(&name).unwrap());
        let part = |n: usize| expected[n][job * streams[n].rate..][..streams[n].rate].concat();
        let receives = outputs
            .iter()
            .map(|&n| pool.zeroed(part(n).len()).unwrap().from(port(format!("y{n}"))));
        let sends =
            (0..inputs.len()).map(|n| pool.copy_from(&part(n)).unwrap().to(port(format!("x{n}"))));
        let job = design.submit(receives.chain(sends).collect::<Vec<_>>()).unwrap();
        for (&n, buffer) in outputs.iter().zip(job.wait(LONG)?) {
            assert_eq!(buffer.to_vec()?, part(n), "FIFO {n}");
        }
        Ok(())
    };
    let design = device.load(&program).unwrap();
    (0..JOBS).for_each(|job| run(&design, job).unwrap());
    if device.info().chip.is_npu() {
        // Loaded again before each job, it gives the same answers or says that its state is gone.
        let device = Device::open(&format!("{},reload", device.info().name)).unwrap();
        let design = device.load(&program).unwrap();
        run(&design, 0).unwrap();
        if let Err(error) = (1..JOBS).try_for_each(|job| run(&design, job)) {
            prop_assert!(program.place(device.info().chip).unwrap().has_state(), "{}", error);
            crate::assert_says(error, &["loaded the design again"]);
        }
    }
    if let Some(board) = device.virtual_board() {
        prop_assert_eq!(board.incidents(), []);
    }
    Ok(Some(program))
}

/// `PROPTEST_CASES` asks for more.
pub(crate) fn config(cases: u32) -> Config {
    let setting = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    let cases = setting("PROPTEST_CASES").unwrap_or(cases);
    Config {
        rng_seed: RngSeed::Fixed(setting("PROPTEST_RNG_SEED").unwrap_or(9).into()),
        failure_persistence: None,
        max_shrink_iters: 200,
        // Some graphs are too much for 16 cores, but four in five must fit.
        max_global_rejects: cases / 4,
        ..Config::with_cases(cases)
    }
}

/// Either NPU, by the case's seed.
fn npu(seed: u32) -> Device {
    Device::open(["virtual:npu1", "virtual:npu2"][seed as usize % 2]).unwrap()
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn random_graphs_equal_direct_evaluation(recipe in recipe(false, ONE_RATE), seed in any::<u32>()) {
        prop_assert!(compare(&board(), &recipe, seed)?.is_some());
    }

    #[test]
    fn they_do_on_an_npu_too(recipe in recipe(true, ONE_RATE), seed in any::<u32>()) {
        prop_assert!(compare(&npu(seed), &recipe, seed)?.is_some());
    }

    #[test]
    fn they_do_with_mixed_rates(recipe in recipe(false, MIXED_RATES), seed in any::<u32>()) {
        compare(&board(), &recipe, seed)?;
    }

    #[test]
    fn they_do_with_mixed_rates_on_an_npu(recipe in recipe(true, MIXED_RATES), seed in any::<u32>()) {
        compare(&npu(seed), &recipe, seed)?;
    }
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn they_do_through_the_two_memory_rows_of_a_vek280(
        mut recipe in prop_oneof![recipe(true, ONE_RATE), recipe(true, MIXED_RATES)],
        seed in any::<u32>(),
    ) {
        for stage in &mut recipe.stages {
            if let Stage::Kernel { pin: Some(pin), .. } = stage {
                *pin = tile(2 * pin.col.0, 2 * pin.row.0 - 1);
            }
        }
        compare(&Device::open("virtual:vek280").unwrap(), &recipe, seed)?;
    }
}

proptest! {
    #![proptest_config(Config { max_shrink_iters: 0, ..config(4) })]

    #[test]
    fn they_do_with_more_fifos_than_wires(
        recipe in prop_oneof![shuffle(ONE_RATE), shuffle(&[3, FULL_RATE, FULL_RATE, FULL_RATE])],
        seed in any::<u32>(),
    ) {
        let program = compare(&board(), &recipe, seed)?.unwrap();
        prop_assert!(program.inspect().to_string().contains("packet"));
    }
}
