//! Splits, joins, changes of layout, reuse and large constants, on every generation.

use aie_runtime::graph::{Code, Edge, Fifo, Graph};
use aie_runtime::hal::tile::Description;
use aie_runtime::program::Typed;
use aie_runtime::{Design, Program};
use aie_tests::COPY;

use crate::{LONG, assert_says, generations, run};

/// Saves and loads the graph from `x` to `y` that `connect` makes, and gives it to `check`.
fn on_each_generation<T: Typed>(
    len: usize,
    connect: impl Fn(&mut Graph, Fifo<T>) -> Fifo<T>,
    check: impl Fn(&Design, &Program),
) {
    let mut graph = Graph::new();
    let x = graph.input("x", len);
    let y = connect(&mut graph, x);
    graph.output("y", y);
    for device in generations() {
        let chip = device.info().chip;
        let built = graph.build(chip).unwrap_or_else(|error| panic!("{chip}: {error}"));
        let program = Program::from_bytes(built.to_bytes().unwrap()).unwrap();
        check(&device.load(&program).unwrap(), &program);
        assert_eq!(device.incidents(), [], "{chip}");
    }
}

/// Checks three jobs of `block` elements each against `expected`, and how many cores have code.
#[track_caller]
fn moves(
    (len, block): (usize, usize),
    cores: Option<usize>,
    connect: impl Fn(&mut Graph, Fifo<i32>) -> Fifo<i32>,
    expected: impl Fn(&[i32]) -> Vec<i32>,
) {
    on_each_generation(len, connect, |design, program| {
        let chip = design.device().info().chip;
        for job in 0..3 {
            let x = Vec::from_iter((1 + job * 1_000_000..).take(block));
            let y = expected(&x);
            let got = run(design, &x, y.len()).unwrap();
            let wrong = got.iter().zip(&y).enumerate().find(|(_, (got, y))| got != y);
            assert_eq!(wrong, None, "job {job} on {chip}");
        }
        let working = program.place(chip).unwrap().working_cores().len();
        assert_eq!(cores.unwrap_or(working), working, "{chip}");
    });
}

fn copied(graph: &mut Graph, parts: &[Fifo<i32>], len: usize) -> Vec<Fifo<i32>> {
    copied_by(graph, parts, len, COPY)
}

fn copied_by(graph: &mut Graph, parts: &[Fifo<i32>], len: usize, code: &str) -> Vec<Fifo<i32>> {
    let code = Code::assembly(code);
    let copy = |(n, &part)| {
        let out = graph.fifo(&format!("copy{n}"), len);
        graph.kernel(&format!("k{n}"), &code).reads(part).writes(out);
        out
    };
    parts.iter().enumerate().map(copy).collect()
}

#[test]
fn wide_splits_and_joins_of_large_objects_take_no_core() {
    for (parts, len) in [(8, 2048), (16, 5), (16, 2048)] {
        let backwards = |graph: &mut Graph, x| {
            let mut split = graph.split(x, parts);
            split.reverse();
            let copies = copied(graph, &split, len);
            graph.join("y", &copies)
        };
        let expected = |x: &[i32]| x.rchunks(len).flatten().copied().collect();
        moves((parts * len, parts * len), Some(parts), backwards, expected);
    }
}

#[test]
fn parts_overlap_and_have_zeros_past_the_edges() {
    let halos = |graph: &mut Graph, x| {
        let parts = graph.split_overlapping(x, 3, 2);
        let mut copies = copied(graph, &parts, 8);
        let tail = graph.part(x, 9..12);
        copies.push(graph.padded(tail, 1, 2));
        graph.join("y", &copies)
    };
    moves((12, 12), Some(3), halos, |x| {
        [&[0, 0], &x[..6], &x[2..10], &x[6..], &[0, 0], &[0], &x[9..], &[0, 0]].concat()
    });
}

#[test]
fn a_split_moves_only_its_own_part_to_each_reader() {
    const PARTS: usize = 8;
    let connect = |graph: &mut Graph, x| {
        let parts = graph.split(x, PARTS);
        let ends = copied_by(graph, &parts, 1, "lda r4, [p0]\nst r4, [p1]");
        graph.join("y", &ends)
    };
    on_each_generation::<i32>(PARTS * 2048, connect, |design, _| {
        design.device().start_profile().unwrap();
        let firsts = run(design, &Vec::from_iter(0..PARTS as i32 * 2048), PARTS).unwrap();
        assert_eq!(firsts, Vec::from_iter((0..PARTS as i32).map(|n| n * 2048)));
        let profile = design.device().stop_profile().unwrap();
        let readers = Vec::from_iter(profile.cores.iter().map(|core| core.tile));
        let channels = profile.channels.iter().filter(|it| readers.contains(&it.tile));
        let most = channels.map(|channel| channel.words).max();
        assert_eq!((readers.len(), most), (PARTS, Some(2048)), "{}", design.device().info().chip);
    });
}

#[test]
fn the_parts_of_an_image_repeat_its_edges() {
    let halos = |graph: &mut Graph, x| {
        let parts = graph.split_stencil(x, 3, [2, 2], Edge::Repeat);
        let copies = copied(graph, &parts, 12);
        graph.join("y", &copies)
    };
    moves((12, 12), Some(3), halos, |x| {
        [&x[..2], &x[..2], &x[..8], x, &x[4..], &x[10..], &x[10..]].concat()
    });
}

#[test]
fn a_stencil_is_centred_on_its_row_in_every_image() {
    let gather = "lda r8, [p0]\nlda r9, [p1]\nlda r10, [p2]\n\
                  st r8, [p3], #4\nst r9, [p3], #4\nst r10, [p3], #4";
    for (edge, kept) in [(Edge::Zeros, 0), (Edge::Repeat, 1)] {
        let connect = |graph: &mut Graph, x| {
            let y = graph.fifo("y", 3);
            graph.kernel("k", &Code::assembly(gather)).reads_stencil(x, [40, 1], edge).writes(y);
            y
        };
        let filtered = |rows: &[i32]| {
            let all = [&[kept * rows[0]], rows, &[kept * rows[39]]].concat();
            Vec::from_iter(all.windows(3).flatten().copied())
        };
        moves((1, 80), Some(1), connect, |x| x.chunks(40).flat_map(filtered).collect());
    }
}

#[test]
fn a_deep_reader_of_a_part_still_fits() {
    let late = |graph: &mut Graph, x: Fifo<i32>| {
        let (part, y) = (graph.split(x, 3)[1], graph.fifo("y", 1));
        graph.kernel("late", &Code::assembly(COPY)).reads_delayed(part, 9).writes(y);
        y
    };
    on_each_generation(3, late, |design, _| {
        let y = run(design, &Vec::from_iter(0..36), 12).unwrap();
        assert_eq!(y, [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 4, 7]);
    });
}

#[test]
fn a_kernel_gets_tiles_of_a_row_major_matrix() {
    let tiles = |x: &[i32]| {
        let element = |n: usize| x[(n / 96 * 4 + n / 8 % 4) * 24 + n / 32 % 3 * 8 + n % 8];
        (0..x.len()).map(element).collect()
    };
    moves((192, 192), None, |graph, x| graph.tiled("y", x, 24, [4, 8]), tiles);

    let there_and_back = |graph: &mut Graph, x| {
        let tiled = graph.tiled("tiled", x, 24, [4, 8]);
        let halves = graph.split(tiled, 2);
        let copies = copied(graph, &halves, 96);
        let rows = [0, 1].map(|n| graph.untiled(&format!("rows{n}"), copies[n], 24, [4, 8]));
        graph.join("y", &rows)
    };
    moves((192, 384), None, there_and_back, <[i32]>::to_vec);
}

#[test]
fn elements_of_less_than_a_word_are_transposed_too() {
    let transposed = |graph: &mut Graph, x| graph.rearrange("y", x, &[8, 6], &[1, 8], 12);
    on_each_generation::<u8>(8, transposed, |design, _| {
        let (pool, port) = (design.device().pool(), |name| design.port(name).unwrap());
        let (x, y) = (pool.copy_from(&Vec::from_iter(0..48u8)).unwrap(), pool.alloc(48).unwrap());
        let [_, y] =
            design.submit([x.to(port("x")), y.from(port("y"))]).unwrap().wait(LONG).unwrap();
        assert_eq!(y.to_vec().unwrap(), Vec::from_iter((0..48).map(|n| n % 6 * 8 + n / 6)));
    });
}

#[test]
fn a_block_is_sent_once_and_used_many_times() {
    // The last block is 80,000 bytes, which no core's tile holds.
    for (len, objects, times) in [(4, 3, 2), (4, 3, 60), (4, 2, 67), (1000, 20, 3)] {
        let repeated = |graph: &mut Graph, x| graph.repeat("y", x, objects, times);
        let cores = (times < 4).then_some(0);
        moves((len, len * objects), cores, repeated, |x| x.repeat(times));
    }
    moves((6, 12), Some(0), |graph, x| graph.resize("y", x, 4), <[i32]>::to_vec);
}

#[test]
fn weights_stay_on_the_array() {
    let weights = Vec::from_iter(-25_600..0);
    let beside = |graph: &mut Graph, x| {
        let stored = graph.weights("weights", &weights, 512);
        graph.join("y", &[x, stored])
    };
    moves((1, 50), None, beside, |x| {
        x.chunks(1).zip(weights.chunks(512)).flat_map(|(x, own)| [x, own].concat()).collect()
    });
}

#[test]
fn weights_get_other_values_by_name_before_they_are_loaded() {
    // On AIE1 they take two tiles.
    let [old, new] = [0, 1 << 20].map(|first| Vec::from_iter((first..).take(10_000)));
    let beside = |graph: &mut Graph, x| {
        let stored = graph.weights("weights", &old, 500);
        graph.join("y", &[x, stored])
    };
    on_each_generation::<i32>(1, beside, |design, program| {
        let global = design.global::<i32>("weights").unwrap();
        assert!(global.to_vec().unwrap() == old);
        assert_says(global.set(1).unwrap_err(), &["`weights`", "`Program::with_values`"]);
        assert_says(program.inspect(), &["weights"]);

        let mut other = crate::open(&design.device().info().name).load(program).unwrap();
        other.replace(&program.with_values("weights", &new).unwrap()).unwrap();
        let y = run(&other, &[0; 20], 20 * 501).unwrap();
        assert!(y.chunks(501).flat_map(|object| &object[1..]).eq(&new));
    });
}

#[test]
fn a_parameter_may_be_larger_than_a_tile() {
    const LEN: usize = 25_600;
    let table = Vec::from_iter((0..LEN as i32).map(|n| n * 7));
    let look_up = Code::assembly(
        "mov lc, r0\nmov r8, p2\n.loop\nlda r9, [p0], #4\nadd r9, r9, r9\nadd r9, r9, r9
         add r9, r9, r8\nmov p3, r9\nlda r9, [p3]\nst r9, [p1], #4\n.endloop",
    );
    let connect = |graph: &mut Graph, x: Fifo<i32>| {
        let (table, y) = (graph.parameter("table", &table), graph.fifo("y", 4));
        let copy = copied(graph, &[x], 4)[0];
        graph.kernel("look up", &look_up).reads(copy).writes(y).takes(table);
        y
    };
    on_each_generation(4, connect, |design, program| {
        let places = [0, 16_383, 16_384, LEN as i32 - 1];
        assert_eq!(run(design, &places, 4).unwrap(), places.map(|n| n * 7));
        let global = design.global::<i32>("table").unwrap();
        global.write(16_383, &[-1, -2]).unwrap();
        assert_eq!(run(design, &places, 4).unwrap(), [0, -1, -2, places[3] * 7]);
        assert_eq!(global.to_vec().unwrap()[16_382..16_386], [16_382 * 7, -1, -2, 16_385 * 7]);

        let other = aie_runtime::Device::open(&design.device().info().name).unwrap();
        let preset = other.load(&program.with_values("table", &[5; LEN]).unwrap()).unwrap();
        assert_eq!(run(&preset, &places, 4).unwrap(), [5; 4]);
    });
}

#[test]
fn the_arguments_of_a_kernel_lie_in_different_banks() {
    let mut graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| graph.input::<i16>(name, 4096));
    let c = graph.fifo::<i32>("c", 2048 + 1024);
    graph.kernel("k", &Code::assembly("")).reads(a).reads(b).writes(c);
    graph.output("c", c);
    let program = graph.build(Description::NPU1).unwrap();
    let mut owners = [None; 4];
    for buffer in program.images()[0].symbols().iter().filter(|it| it.name.ends_with(']')) {
        for bank in [buffer.offset.0, buffer.offset.0 + buffer.size.0 - 1].map(|at| at / 16_384) {
            let fifo = &buffer.name[..1];
            assert_eq!(*owners[bank as usize].get_or_insert(fifo), fifo, "bank {bank}");
        }
    }
    assert!(owners.iter().all(Option::is_some));
}

#[test]
fn a_program_for_a_vek280_is_saved_with_its_names() {
    let built = crate::graphs::pipeline(3, 4).build(Description::XCVE2802).unwrap();
    let program = Program::from_bytes(built.to_bytes().unwrap()).unwrap();
    let design = crate::open("virtual:vek280").load(&program.with_values("gain", &[3]).unwrap());
    assert_eq!(run(&design.unwrap(), &[1, 2, 3, 4], 4).unwrap(), [27, 54, 81, 108]);
    assert_says(program.image_for(Description::NPU1).unwrap_err(), &["xcve2802"]);
}

#[test]
fn movements_that_make_no_sense_are_refused_by_name() {
    let says = |connect: &dyn Fn(&mut Graph, Fifo<i16>) -> Fifo<i16>, parts: &[&str]| {
        let mut graph = Graph::new();
        let x = graph.input("x", 16);
        let y = connect(&mut graph, x);
        graph.output("out", y);
        for chip in [Description::XCVC1902, Description::NPU1] {
            assert_says(graph.build(chip).unwrap_err(), parts);
        }
    };
    says(&|graph, x| graph.part(x, 8..18), &["`x`", "no part 8..18"]);
    says(&|graph, x| graph.split_overlapping(x, 2, 1)[0], &["`x`", "1 i16 are not"]);
    says(&|graph, x| graph.padded(x, usize::MAX - 1, 2), &["`x`", "32 bits"]);
    says(&|graph, x| graph.tiled("y", x, 4, [3, 2]), &["`y`", "not whole tiles of 3 x 2"]);
    says(&|graph, x| graph.rearrange("y", x, &[4], &[1, 2], 4), &["`y`", "1 sizes"]);
    says(&|graph, x| graph.rearrange("y", x, &[6], &[1], 4), &["`y`", "6 elements"]);
    says(&|graph, x| graph.repeat("y", x, 1, 0), &["`y`", "a size is zero"]);
    says(&|graph, x| graph.repeat("y", x, 1 << 19, 1), &["no tile has room for `store y`"]);
    says(&|graph, x| graph.resize("y", x, 0), &["`y`"]);
    says(&|graph, x| graph.resize("y", x, 3), &["`y`", "32-bit words"]);
    says(&|graph, _| graph.weights("w", &[1, 2, 3], 2), &["`w`", "3 values"]);
    says(
        &|graph, x| graph.rearrange("y", x, &[512, 512], &[1, 512], 16),
        &["`y`", "cannot run its loops"],
    );
    says(&|graph, x| graph.split_stencil(x, 2, [6, 1], Edge::Repeat)[0], &["`x`", "rows of 6"]);
    says(&|graph, x| graph.split_stencil(x, 2, [0, 1], Edge::Repeat)[0], &["`x`", "rows of 0"]);
    for (shape, cause) in
        [([0, 1], "no rows"), ([4, usize::MAX], "window"), ([1 << 40, 1], "firings")]
    {
        let stencil = |graph: &mut Graph, x| {
            let y = graph.fifo("y", 2);
            graph.kernel("k", &Code::assembly("")).reads_stencil(x, shape, Edge::Zeros).writes(y);
            y
        };
        says(&stencil, &["`k`", cause]);
    }
    let nothing = |graph: &mut Graph, _| {
        let empty = graph.fifo("empty", 0);
        assert!(graph.split_stencil(empty, 0, [0, 0], Edge::Zeros).is_empty());
        empty
    };
    says(&nothing, &["`x`", "nothing reads it"]);
    let clash = |graph: &mut Graph, _| {
        let _parameter = graph.parameter("w", &[1]);
        graph.weights("w", &[1, 2], 2)
    };
    says(&clash, &["`w`", "weights and a parameter"]);
    let huge = |graph: &mut Graph, x| {
        let (table, y) = (graph.parameter("table", &vec![0u8; 300_000]), graph.fifo("y", 2));
        graph.kernel("k", &Code::assembly("")).reads(x).writes(y).takes(table);
        y
    };
    says(&huge, &["`k`", "its parameter is too large"]);
}
