//! Files that a release saved, which every later one must open whole.
//!
//! `tests/data/saved` has a folder for each release that changed a format. With `AIE_SAVE_TO` set,
//! `todays_files_open_whole` leaves today's files in the folder that it names.

use std::fmt::Write as _;
use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use aie_hal::txn::{Recorder, Transaction, Version};
use aie_isa::Generation;
use aie_runtime::graph::{Code, Graph, Signature};
use aie_runtime::hal::tile::Description;
use aie_runtime::kernel::kernel;
use aie_runtime::program::{ElementType, Instructions, Level, Library, Module, SymbolKind};
use aie_runtime::virtual_board::{Cause, Incident};
use aie_runtime::{
    Buffer, Bytes, Col, Design, Device, Job, Pattern, Program, Row, Snapshot, TileId,
};
use aie_tests::{LONG, assert_mentions};
use flate2::Compression;
use serde_json::Value;

const SAMPLES: [i32; 8] = [1, 2, 3, 4, -5, 6, 7, 8];
const BOARDS: [&str; 2] = ["vck5000", "npu1"];

/// Multiplies objects of 4 from `samples` by `gain`, which starts as 3, into `scaled`.
fn amplifier(chip: &'static Description) -> Program {
    let code = "lda r8, [p2], #4\nmov lc, r0\n.loop\nlda r9, [p0], #4\nmul r9, r9, r8\nst r9, [p1], #4\n.endloop";
    let mut graph = Graph::new();
    let (samples, scaled) = (graph.input::<i32>("samples", 4), graph.fifo::<i32>("scaled", 4));
    let gain = graph.parameter("gain", &[3]);
    graph.kernel("amplifier", &Code::assembly(code)).reads(samples).writes(scaled).takes(gain);
    graph.output("scaled", scaled);
    graph.build(chip).unwrap()
}

/// The chips whose saved designs differ in form.
const CHIPS: [(&str, &Description); 3] = [
    ("vck5000", Description::XCVC1902),
    ("npu2", Description::NPU2),
    ("vek280", Description::XCVE2802),
];
/// More words than any core's tile holds.
const TABLE: usize = 17_000;

#[kernel]
fn source(level: &i32, y: &mut i32) {
    *y = *level;
}

#[kernel]
fn mix(x: &i32, level: &i32, bias: &i32, table: &[i32], y: &mut i32, #[state] total: &mut i32) {
    *total += x;
    *y = *total + level + bias + table[TABLE - 1];
}

/// Has what the amplifier lacks: a gate, weights, a parameter in several tiles, and state.
fn mixer(chip: &'static Description) -> Program {
    let mut graph = Graph::new();
    let (samples, scaled) = (graph.input::<i32>("samples", 1), graph.fifo::<i32>("scaled", 1));
    let (level, levels) = (graph.parameter("level", &[100]), graph.fifo::<i32>("levels", 1));
    let (bias, table) =
        (graph.weights("bias", &[10, 20], 1), graph.parameter("table", &[0; TABLE]));
    graph.kernel("source", &Code::kernel::<source>()).takes(level).writes(levels);
    let node = graph.kernel("mixer", &Code::kernel::<mix>());
    node.reads(samples).reads(levels).reads(bias).takes(table).writes(scaled);
    graph.output("scaled", scaled);
    graph.build(chip).unwrap()
}

fn pack(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

fn unpack(packed: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(packed).read_to_end(&mut bytes).unwrap();
    bytes
}

fn start(design: &Design, samples: &[i32]) -> Job<[Buffer<i32>; 2]> {
    let pool = design.device().pool();
    let input = pool.copy_from(samples).unwrap().to(design.port("samples").unwrap());
    let output = pool.zeroed(SAMPLES.len()).unwrap().from(design.port("scaled").unwrap());
    design.submit([input, output]).unwrap()
}

fn save_all(folder: &Path) {
    let save = |name: &str, bytes: &[u8]| {
        let mut text = String::new();
        for line in bytes.chunks(64) {
            line.iter().for_each(|byte| write!(text, "{byte:02x}").unwrap());
            text.push('\n');
        }
        fs::write(folder.join(format!("{name}.hex")), text).unwrap();
    };
    save("amplifier.airbin", &amplifier(Description::XCVC1902).to_airbin().unwrap());

    let (chip, whole) = (Description::NPU1, Pattern::of::<i32>(&[SAMPLES.len()], &[1]).unwrap());
    let transfers = [("samples", whole.clone()), ("scaled", whole)];
    let stream = amplifier(chip).instructions(chip, &transfers).unwrap();
    save("amplifier.pdi", &amplifier(chip).to_pdi(chip).unwrap());
    save("amplifier.xclbin", &amplifier(chip).to_bytes().unwrap());
    save("original.stream", stream.as_bytes());
    let original = Transaction::parse(stream.as_bytes()).unwrap();
    let compact = Recorder::new(Vec::new(), Version::Compact, original.header().target);
    original.ops().for_each(|op| compact.push(op.unwrap()).unwrap());
    save("compact.stream", &compact.finish().unwrap());

    let source = ".extern target\n.global answer\nmov.u20 p0, #answer\nlda r1, [p0]\n\
        mov.u20 p1, #target\nst r1, [p1]\ndone\n.data\nanswer: .word 42, target";
    save("module.elf", &aie_isa::assemble(Generation::Aie1, source).unwrap().to_elf());

    let source = ".global f\nf: movxm p2, #offset\nlda r0, [p0, #0]\nlda r1, [p2, #0]\n\
        add r0, r0, r1\nst r0, [p1, #0]\nret lr\n.data\noffset: .word 40";
    save("function.o", &aie_isa::assemble_relocatable(Generation::Aie2, source).unwrap().to_elf());

    for board in BOARDS {
        let device = Device::open(&format!("virtual:{board}")).unwrap();
        let design = device.load(&amplifier(device.info().chip)).unwrap();
        let (_starved, file) =
            (start(&design, &SAMPLES[..4]), tempfile::NamedTempFile::new().unwrap());
        // Each look lets the board run for a moment.
        let mut looks = (0..1000).map(|_| device.snapshot().unwrap());
        looks.find(|it| it.diagnose().causes().next().is_some()).unwrap().save(&file).unwrap();
        save(&format!("starved-{board}.json.gz"), &pack(&fs::read(&file).unwrap()));
    }
    for (board, chip) in CHIPS {
        save(&format!("mixer-{board}.gz"), &pack(&mixer(chip).to_bytes().unwrap()));
    }
}

fn open_all(folder: &Path) {
    let read = |name: &str| {
        crate::from_hex(&fs::read_to_string(folder.join(format!("{name}.hex"))).unwrap())
    };
    let boards = ["virtual:vck5000", "virtual:vck5000,stock"];
    the_design_runs_by_its_names(read("amplifier.airbin"), boards);
    if !folder.ends_with("0.1.0") {
        let boards = ["virtual:npu1", "virtual:npu1,reload"];
        the_design_runs_by_its_names(read("amplifier.xclbin"), boards);
        the_function_is_a_kernel(read("function.o"));
        for (board, _) in CHIPS {
            the_mixer_keeps_all_its_parts(unpack(&read(&format!("mixer-{board}.gz"))), board);
        }
    }
    for stream in ["original.stream", "compact.stream"] {
        the_stream_runs(read("amplifier.pdi"), read(stream));
    }
    the_module_links(read("module.elf"));
    for board in BOARDS {
        the_snapshot_loses_nothing(&unpack(&read(&format!("starved-{board}.json.gz"))));
    }
}

fn the_mixer_keeps_all_its_parts(file: Vec<u8>, board: &str) {
    let program = Program::from_bytes(file).unwrap().with_values("bias", &[30, 40]).unwrap();
    assert!(program.warnings().is_empty(), "{:?}", program.warnings());
    let mut design = Device::open(&format!("virtual:{board}")).unwrap().load(&program).unwrap();
    let mut total = 0;
    for (level, last) in [(100, 0), (200, 5000)] {
        design.global("level").unwrap().set(level).unwrap();
        design.global("table").unwrap().write(TABLE - 1, &[last]).unwrap();
        let [_, scaled] = start(&design, &SAMPLES).wait(LONG).unwrap();
        let expected = SAMPLES.iter().zip([30, 40].repeat(4)).map(|(x, bias)| {
            total += x;
            total + level + bias + last
        });
        assert_eq!(scaled.to_vec().unwrap(), Vec::from_iter(expected), "{board}");
    }
    let state = program.images()[0].symbols().iter().find(|it| it.name == "mixer.total");
    assert_eq!(state.unwrap().element, Some(ElementType::I32));
    assert_mentions(design.replace(&program).unwrap_err(), &["would lose `mixer.total`"]);
}

fn the_design_runs_by_its_names(file: Vec<u8>, boards: [&str; 2]) {
    let program = Program::from_bytes(file).unwrap();
    assert!(program.warnings().is_empty(), "{:?}", program.warnings());
    let ports = program.images()[0].ports().iter();
    let ports: Vec<_> = ports.map(|it| (it.name(), it.element(), it.object_size())).collect();
    assert_eq!(
        ports,
        ["samples", "scaled"].map(|it| (it, Some(ElementType::I32), Some(Bytes(16))))
    );
    let gain = program.images()[0].symbols().iter().find(|it| it.name == "gain").unwrap();
    assert_eq!((gain.kind, gain.element), (SymbolKind::Parameter, Some(ElementType::I32)));
    // The names of a channel and of a tile.
    assert_mentions(program.inspect().to_json(), &["S2MM 0 `samples`", "\"name\": \"amplifier\""]);

    for (board, gain) in boards.into_iter().zip([None, Some(-7)]) {
        let set = gain.map(|gain| program.with_values("gain", &[gain]).unwrap());
        let design = Device::open(board).unwrap().load(set.as_ref().unwrap_or(&program)).unwrap();
        let [_, scaled] = start(&design, &SAMPLES).wait(LONG).unwrap();
        assert_eq!(scaled.to_vec().unwrap(), SAMPLES.map(|it| it * gain.unwrap_or(3)));
    }
}

fn the_stream_runs(pdi: Vec<u8>, stream: Vec<u8>) {
    let device = Device::open("virtual:npu1").unwrap();
    let program = Program::from_bytes(pdi).unwrap();
    let has_short_loop = !program.check(Level::Observed).unwrap().findings.is_empty();
    let design = device.load(&program).unwrap();
    let input = device.pool().copy_from(&SAMPLES).unwrap();
    let output: Buffer<i32> = device.pool().zeroed(SAMPLES.len()).unwrap();
    let stream = Instructions::from_bytes(stream).unwrap();
    design.launch(&stream, &[input.as_input(), output.as_output()]).unwrap().wait(LONG).unwrap();
    assert_eq!(output.to_vec().unwrap(), SAMPLES.map(|it| it * 3));
    let is_short = |it: &Incident| matches!(it.cause, Cause::ShortLoop(_));
    assert_eq!(device.incidents().iter().any(is_short), has_short_loop);
}

fn the_module_links(file: Vec<u8>) {
    let (module, tile) = (Module::from_elf("old", file).unwrap(), TileId::new(Col(2), Row(1)));
    assert_eq!((module.exports(), module.imports()), (vec!["answer"], vec!["target"]));
    let mut builder = Program::builder(Description::XCVC1902);
    builder.module(tile, &module).unwrap().buffer::<u32>("target", tile, Bytes(0x100), 1).unwrap();
    let design = Device::open("virtual:vck5000").unwrap().load(&builder.build().unwrap()).unwrap();
    design.wait_until_done(LONG).unwrap();
    let values = |name| design.global::<u32>(name).unwrap().to_vec().unwrap();
    assert_eq!((values("target"), values("answer")), (vec![42], vec![42, 0x3_8100]));
}

fn the_function_is_a_kernel(file: Vec<u8>) {
    let (mut graph, library) = (Graph::new(), Library::from_bytes("function.o", file).unwrap());
    let code = Code::function(&library, "f", Signature::new().input::<i32>(1).output::<i32>(1));
    let (samples, scaled) = (graph.input::<i32>("samples", 1), graph.fifo::<i32>("scaled", 1));
    graph.kernel("offset", &code).reads(samples).writes(scaled);
    graph.output("scaled", scaled);
    let device = Device::open("virtual:npu1").unwrap();
    let design = device.load(&graph.build(Description::NPU1).unwrap()).unwrap();
    let [_, scaled] = start(&design, &SAMPLES).wait(LONG).unwrap();
    assert_eq!(scaled.to_vec().unwrap(), SAMPLES.map(|it| it + 40));
}

fn the_snapshot_loses_nothing(text: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let snapshot = Snapshot::open(&file).unwrap();
    assert_mentions(snapshot.diagnose(), &["`scaled`", "`amplifier`", "cause: `samples`"]);
    snapshot.save(&file).unwrap();
    let [old, new]: [Value; 2] =
        [text, &fs::read(&file).unwrap()].map(|text| serde_json::from_slice(text).unwrap());
    for (key, value) in old.as_object().unwrap() {
        assert!(new[key] == *value, "`{key}` has changed");
    }
}

#[test]
fn todays_files_open_whole() {
    let scratch = tempfile::tempdir().unwrap();
    let folder =
        std::env::var_os("AIE_SAVE_TO").map_or(scratch.path().into(), std::path::PathBuf::from);
    save_all(&folder);
    open_all(&folder);
}

#[test]
fn each_releases_files_open_whole() {
    let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/saved").read_dir().unwrap();
    assert_ne!(releases.map(|release| open_all(&release.unwrap().path())).count(), 0);
}
