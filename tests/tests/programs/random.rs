//! Random legal graphs give what direct evaluation gives.

use std::fmt::Write;

use aie_runtime::graph::{Code, Fifo, Graph, GraphError};
use aie_runtime::{Design, Device, Program};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::{LONG, board, tile};

const FIRINGS: usize = 6;

#[derive(Clone, Debug)]
enum Reading {
    Window(Index, u8),
    /// Of any FIFO at all, which makes cycles.
    Delayed(Index, u8),
    /// One of the parts of one element.
    Part(Index, Index),
}

#[derive(Clone, Debug)]
enum Stage {
    Kernel { reads: Vec<Reading>, writes: Vec<usize>, in_rust: bool, pin: Option<u8> },
    Join(Vec<Index>),
}

#[derive(Clone, Debug)]
struct Recipe {
    inputs: Vec<usize>,
    stages: Vec<Stage>,
    depths: Vec<Option<u8>>,
    frame: Option<usize>,
    allows_rust: bool,
    for_npu: bool,
}

fn recipe(for_npu: bool) -> impl Strategy<Value = Recipe> {
    use prop::collection::vec;
    let index = any::<Index>;
    let reading = prop_oneof![
        4 => index().prop_map(|fifo| Reading::Window(fifo, 1)),
        1 => index().prop_map(|fifo| Reading::Window(fifo, 2)),
        1 => (index(), 1..3u8).prop_map(|(fifo, firings)| Reading::Delayed(fifo, firings)),
        1 => (index(), index()).prop_map(|(fifo, part)| Reading::Part(fifo, part)),
    ];
    let kernel = (
        vec(reading, 1..4),
        vec(1..12usize, 1..3),
        any::<bool>(),
        prop::option::weighted(0.1, 1..9u8),
    );
    let stage = prop_oneof![
        6 => kernel.prop_map(|(reads, writes, in_rust, pin)| Stage::Kernel { reads, writes, in_rust, pin }),
        1 => vec(index(), 1..5).prop_map(Stage::Join),
    ];
    let frame = prop::option::of(prop::sample::select(vec![1, 2, 3, 6]));
    (
        vec(1..12usize, 1..4),
        vec(stage, if for_npu { 1..8 } else { 1..13 }),
        vec(prop::option::weighted(0.3, 0..2u8), 40),
        frame,
        any::<bool>(),
    )
        .prop_map(move |(inputs, stages, depths, frame, allows_rust)| Recipe {
            inputs,
            stages,
            depths,
            frame,
            allows_rust,
            for_npu,
        })
}

/// What every kernel computes: a hash of all that it reads, in order, and then a run from there.
fn compute(reads: &[Vec<i32>], lens: &[usize]) -> Vec<Vec<i32>> {
    let mut hash =
        reads.iter().flatten().fold(1i32, |hash, &value| hash.wrapping_mul(31).wrapping_add(value));
    let mut next = || {
        hash = hash.wrapping_add(1);
        hash
    };
    lens.iter().map(|&len| (0..len).map(|_| next()).collect()).collect()
}

fn code(reads: usize, lens: &[usize], in_rust: bool, for_npu: bool) -> Code {
    if in_rust {
        let lens = lens.to_vec();
        return Code::rust(move |firing| {
            let objects = (0..reads).map(|n| firing.read(n)).collect::<Result<Vec<_>, _>>()?;
            (reads..)
                .zip(compute(&objects, &lens))
                .try_for_each(|(n, object)| firing.write(n, &object))
        });
    }
    let load = if for_npu { "movx" } else { "mov.s12" };
    let mut source = format!("{load} r8, #1\n{load} r9, #31\n");
    for n in 0..reads + lens.len() {
        let body = match n < reads {
            true => format!("lda r10, [p{n}], #4\nmul r8, r8, r9\nadd r8, r8, r10"),
            false => format!("add r8, r8, #1\nst r8, [p{n}], #4"),
        };
        writeln!(source, "mov lc, r{n}\n.loop\n{body}\n.endloop").unwrap();
    }
    Code::assembly(&source)
}

/// One argument: a FIFO, how many firings ago, and which element if not all.
type Tap = (usize, usize, Option<usize>);

/// One stage as direct evaluation sees it.
struct Step {
    taps: Vec<Tap>,
    writes: Vec<usize>,
    is_join: bool,
}

/// The graph, its steps, each FIFO's length, and the FIFOs that go to the host.
fn build(recipe: &Recipe) -> (Graph, Vec<Step>, Vec<usize>, Vec<usize>) {
    let mut graph = Graph::new();
    recipe.frame.into_iter().for_each(|frame| graph.set_frame(frame as u32));
    let mut lens = recipe.inputs.clone();
    let mut fifos: Vec<Fifo<i32>> =
        lens.iter().enumerate().map(|(n, &len)| graph.input(&format!("x{n}"), len)).collect();
    let mut known: Vec<usize> = (0..fifos.len()).collect();
    for stage in &recipe.stages {
        let Stage::Kernel { writes, .. } = stage else { continue };
        for &len in writes {
            fifos.push(graph.fifo(&format!("f{}", fifos.len()), len));
            lens.push(len);
        }
    }

    let (declared, mut unwritten, mut steps) = (fifos.len(), known.len().., Vec::new());
    for (number, stage) in recipe.stages.iter().enumerate() {
        let step = match stage {
            Stage::Join(parts) => {
                let parts: Vec<usize> = parts
                    .iter()
                    .map(|part| *part.get(&known))
                    .filter(|&part| lens[part] < 64)
                    .chain([0])
                    .collect();
                fifos.push(graph.join(
                    &format!("j{number}"),
                    &parts.iter().map(|&part| fifos[part]).collect::<Vec<_>>(),
                ));
                lens.push(parts.iter().map(|&part| lens[part]).sum());
                Step {
                    taps: parts.iter().map(|&part| (part, 0, None)).collect(),
                    writes: vec![fifos.len() - 1],
                    is_join: true,
                }
            }
            Stage::Kernel { reads, writes, in_rust, pin } => {
                let resolve = |reading: &Reading| match *reading {
                    Reading::Window(fifo, objects) => (*fifo.get(&known), objects, 0, None),
                    Reading::Delayed(fifo, firings) => (fifo.index(declared), 1, firings, None),
                    Reading::Part(fifo, part) => {
                        (*fifo.get(&known), 1, 0, Some(part.index(lens[*fifo.get(&known)])))
                    }
                };
                let reads: Vec<_> = reads.iter().map(resolve).collect();
                let ages = |&(fifo, window, delay, part): &(usize, u8, u8, _)| {
                    (delay..delay + window).rev().map(move |age| (fifo, age.into(), part))
                };
                let taps: Vec<Tap> = reads.iter().flat_map(ages).collect();
                let views: Vec<_> = reads
                    .iter()
                    .map(|&(fifo, .., part)| {
                        part.map_or(fifos[fifo], |part| graph.split(fifos[fifo], lens[fifo])[part])
                    })
                    .collect();
                let mut node = graph.kernel(
                    &format!("k{number}"),
                    &code(taps.len(), writes, *in_rust && recipe.allows_rust, recipe.for_npu),
                );
                for (view, &(_, window, delay, _)) in views.into_iter().zip(&reads) {
                    node = if delay == 0 {
                        node.reads_window(view, window)
                    } else {
                        node.reads_delayed(view, delay)
                    };
                }
                let writes: Vec<usize> = unwritten.by_ref().take(writes.len()).collect();
                node = writes.iter().fold(node, |node, &fifo| node.writes(fifos[fifo]));
                if let Some(row) = pin {
                    let n = number as u8;
                    node.at(match recipe.for_npu {
                        true => tile(1 + n % 4, 2 + n / 4 * 2 + row % 2),
                        false => tile(1 + 2 * n, *row),
                    });
                }
                Step { taps, writes, is_join: false }
            }
        };
        known.extend(&step.writes);
        steps.push(step);
    }

    let mut outputs = Vec::new();
    for (n, (&fifo, spare)) in fifos.iter().zip(&recipe.depths).enumerate() {
        let oldest = steps
            .iter()
            .flat_map(|step| &step.taps)
            .filter(|tap| tap.0 == n)
            .map(|tap| tap.1 as u8)
            .max();
        spare.iter().for_each(|spare| graph.set_depth(fifo, oldest.unwrap_or(0) + 1 + spare));
        if oldest.is_none() || n % 5 == 4 || Some(&n) == known.last() {
            graph.output(&format!("y{n}"), fifo);
            outputs.push(n);
        }
    }
    (graph, steps, lens, outputs)
}

/// Appends one object to each stream but the inputs, which have theirs.
fn fire(
    steps: &[Step],
    lens: &[usize],
    streams: &mut [Vec<Vec<i32>>],
    firing: usize,
    position: usize,
) {
    for step in steps {
        let read = |&(fifo, age, part): &Tap| {
            let object = if age > position {
                vec![0; lens[fifo]]
            } else {
                streams[fifo][firing - age].clone()
            };
            part.map_or(object.clone(), |part| vec![object[part]])
        };
        let reads: Vec<Vec<i32>> = step.taps.iter().map(read).collect();
        let objects = match step.is_join {
            true => vec![reads.concat()],
            false => {
                compute(&reads, &step.writes.iter().map(|&fifo| lens[fifo]).collect::<Vec<_>>())
            }
        };
        step.writes.iter().zip(objects).for_each(|(&fifo, object)| streams[fifo].push(object));
    }
}

/// Runs two jobs, and compares each output with direct evaluation.
fn compare(
    design: &Design,
    recipe: &Recipe,
    (steps, lens, outputs): (&[Step], &[usize], &[usize]),
    seed: u32,
) -> Result<(), TestCaseError> {
    let pool = design.device().pool();
    let port = |name: String| design.port(&name).unwrap();

    let mut streams: Vec<Vec<Vec<i32>>> = vec![Vec::new(); lens.len()];
    for first in [0, FIRINGS] {
        let mut transfers: Vec<_> = outputs
            .iter()
            .map(|&n| pool.zeroed(FIRINGS * lens[n]).unwrap().from(port(format!("y{n}"))))
            .collect();
        for (n, &len) in recipe.inputs.iter().enumerate() {
            let words = aie_tests::words(u64::from(seed) + (first + n) as u64, FIRINGS * len);
            let values: Vec<i32> = words.into_iter().map(u32::cast_signed).collect();
            streams[n].extend(values.chunks(len).map(<[i32]>::to_vec));
            transfers.push(pool.copy_from(&values).unwrap().to(port(format!("x{n}"))));
        }
        for firing in first..first + FIRINGS {
            fire(
                steps,
                lens,
                &mut streams,
                firing,
                recipe.frame.map_or(firing, |frame| firing % frame),
            );
        }
        let buffers = design.submit(transfers).unwrap().wait(LONG).unwrap();
        for (&n, buffer) in outputs.iter().zip(buffers) {
            prop_assert_eq!(buffer.to_vec().unwrap(), streams[n][first..].concat(), "FIFO {}", n);
        }
    }
    Ok(())
}

fn config() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        max_shrink_iters: 200,
        // Some graphs are too much for 16 cores, but four in five must fit.
        max_global_rejects: cases() / 4,
        ..Config::with_cases(cases())
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn random_graphs_equal_direct_evaluation(recipe in recipe(false), seed in any::<u32>()) {
        let (graph, steps, lens, outputs) = build(&recipe);
        let device = board();
        let mut program = graph.build(device.info().chip).unwrap();
        if !recipe.allows_rust {
            program = Program::from_bytes(program.to_airbin().unwrap()).unwrap();
        }
        compare(&device.load(&program).unwrap(), &recipe, (&steps, &lens, &outputs), seed)?;
        prop_assert_eq!(device.virtual_board().unwrap().incidents(), []);
    }

    #[test]
    fn they_do_on_an_npu_too(recipe in recipe(true), seed in any::<u32>()) {
        let (graph, steps, lens, outputs) = build(&recipe);
        let device = Device::open("virtual:npu1").unwrap();
        let program = match graph.build(device.info().chip) {
            Err(GraphError::DoesNotFit { resource, .. }) => return Err(TestCaseError::reject(resource)),
            built => built.unwrap(),
        };
        compare(&device.load(&program).unwrap(), &recipe, (&steps, &lens, &outputs), seed)?;
    }
}

/// `PROPTEST_CASES` asks for more.
fn cases() -> u32 {
    std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(48)
}
