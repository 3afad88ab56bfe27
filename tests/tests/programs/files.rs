//! `aie run` gives the right result for a user's files, or says what is wrong with them.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::tile::{ChannelId, Description, Descriptor, Port};
use aie_runtime::{Bytes, Col, Pattern, Program, Shape, Tensor};
use aie_tests::aie;
use tempfile::TempDir;

use crate::{assert_says, tile};

const EIGHT: [i32; 8] = [1, -2, 3, 4, 5, 6, -7, 100];
const SCALED: [i32; 8] = [4, -8, 12, 16, 20, 24, -28, 400];

/// Holds `x.npy`, and a graph that multiplies objects of 4 by 4: as `graph`, and for an NPU as
/// `npu.pdi` with a stream `insts` for 8 numbers.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let (folder, mut graph) = (Self(tempfile::tempdir().unwrap()), Graph::new());
        let (x, y) = (graph.input::<i32>("x", 4), graph.fifo::<i32>("y", 4));
        let code = "mov lc, r0\n.loop\nlda r4, [p0], #4\nadd r4, r4, r4\nadd r4, r4, r4\nst r4, [p1], #4\n.endloop";
        graph.kernel("scale", &Code::assembly(code)).reads(x).writes(y);
        graph.output("y", y);
        folder.write("graph", graph.build(Description::XCVC1902).unwrap().to_airbin().unwrap());
        let (npu, all) = (Description::NPU1, Pattern::contiguous(Bytes(32)).unwrap());
        let program = graph.build(npu).unwrap();
        folder.write("npu.pdi", program.to_pdi(npu).unwrap());
        let stream = program.instructions(npu, &[("x", all.clone()), ("y", all)]).unwrap();
        folder.write("insts", stream.as_bytes());
        folder.save("x.npy", &EIGHT);
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn save<T: aie_runtime::program::Typed>(&self, name: &str, values: &[T]) {
        Tensor::new(values, &[values.len()]).unwrap().save(self.0.path().join(name)).unwrap();
    }

    /// The exit status and standard error of `aie LINE`, with `input` in a pipe.
    fn aie(&self, line: &str, input: &[u8]) -> (i32, String) {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(input).unwrap();
        drop(writer);
        let mut command = aie();
        command.args(line.split(' ')).current_dir(&self.0).stdin(reader).stdout(Stdio::null());
        let ended = command.output().unwrap();
        (ended.status.code().unwrap(), String::from_utf8(ended.stderr).unwrap())
    }

    /// What a quiet `aie run ARGUMENTS` leaves in `y.npy`.
    #[track_caller]
    fn result_of(&self, arguments: &str, input: &[u8]) -> Vec<i32> {
        assert_eq!(self.aie(&format!("run {arguments}"), input), (0, String::new()), "{arguments}");
        let path = self.0.path().join("y.npy");
        let result = Tensor::open(&path).unwrap().to_vec().unwrap();
        fs::remove_file(path).unwrap();
        result
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, causes: &[&str]) {
        let (status, errors) = self.aie(&format!("run {arguments}"), b"");
        assert_eq!(status, 1, "{arguments}: {errors}");
        assert_says(errors, causes);
        assert!(!self.0.path().join("y.npy").exists(), "{arguments}");
    }
}

/// Copies objects of 4 words through a tile, and says nothing of its types or rates.
fn undeclared_copy() -> Program {
    let mut builder = Program::builder(Description::XCVC1902);
    let configured = builder.configure(|array| {
        let (shim, tile) = (array.shim(Col(2))?, array.tile(tile(2, 1))?);
        shim.tile().switch().connect(shim.link_dma(ChannelId::mm2s(0))?, Port::north(0))?;
        shim.tile().switch().connect(Port::north(0), shim.link_dma(ChannelId::s2mm(0))?)?;
        tile.switch().connect(Port::south(0), Port::dma(0))?;
        tile.switch().connect(Port::dma(0), Port::south(0))?;
        for (slot, id) in [(0, ChannelId::s2mm(0)), (1, ChannelId::mm2s(0))] {
            let buffer = Descriptor::local(Bytes(0x1000), Bytes(16));
            let buffer = buffer.acquiring(0, slot as i8).releasing(0, 1 - slot as i8);
            tile.slot(slot)?.write(&buffer.then(slot))?;
            tile.channel(id)?.push_unchecked(slot)?;
            tile.channel(id)?.enable()?;
        }
        Ok(())
    });
    configured.unwrap();
    builder.build().unwrap()
}

#[test]
fn a_graphs_files_must_agree_with_its_rates() {
    let folder = Folder::new();
    assert_eq!(folder.result_of("graph --in x.npy --out y.npy:i32[8]", b""), SCALED);
    let twice = folder.result_of("graph --in x.npy@x --in x.npy@x --out y.npy:i32[16]", b"");
    assert_eq!(twice, SCALED.repeat(2));
    let sent = "x.npy has 32 bytes for port `x`";
    for (files, causes) in [
        ("--in x.npy --out y.npy:i32[4]", [sent, "y.npy takes 16 bytes from port `y`", "dropped"]),
        ("--in x.npy --out y.npy:i32[12]", [sent, "y.npy takes 48 bytes", "never be written"]),
        ("--in x.npy", [sent, "has no file", "dropped"]),
        ("--out y.npy:i32[4]", ["port `x`", "has no file", "never be written"]),
    ] {
        folder.refuses(&format!("graph {files}"), &causes);
    }
}

#[test]
fn a_design_with_no_rates_may_leave_nothing_over() {
    let folder = Folder::new();
    folder.write("copy", undeclared_copy().to_airbin().unwrap());
    folder.save("ten.npy", &[7; 10]);
    for device in ["virtual:vck5000", "virtual:vck5000,stock"] {
        let run = |files: &str| format!("copy --device {device} {files}");
        assert_eq!(folder.result_of(&run("--in x.npy --out y.npy:i32[8]"), b""), EIGHT);
        let half = run("--in x.npy --out y.npy:i32[4]");
        folder.refuses(&half, &["x.npy has 32 bytes", "y.npy takes 16 bytes", "more to give"]);
        assert_eq!(folder.result_of(&format!("{half} --partial"), b""), EIGHT[..4]);
        folder.refuses(&run("--in ten.npy --out y.npy:i32[8]"), &["40 bytes", "the last 8 bytes"]);
    }
}

#[test]
fn a_streams_files_must_agree_with_its_reach() {
    let folder = Folder::new();
    folder.save("long.npy", &[&EIGHT[..], &[9]].concat());
    let run = |files: &str| format!("npu.pdi --insts insts {files}");
    let exact = run("--in x.npy --out y.npy:i32[8]");
    assert_eq!(folder.result_of(&exact, b""), SCALED);
    folder.save("unused.npy", &[0i64]);
    assert_eq!(folder.result_of(&format!("{exact} --in unused.npy"), b""), SCALED);
    for (files, causes) in [
        ("--in long.npy --out y.npy:i32[8]", ["long.npy: ", "36 bytes", "32 bytes"]),
        ("--in x.npy --out y.npy:i32[9]", ["y.npy: ", "36 bytes", "32 bytes"]),
        ("--in x.npy --out y.npy:i32[7] --partial", ["y.npy: ", "28 bytes", "32 bytes"]),
        ("--in x.npy --out z:i32[8] --out y.npy:i32[8]", ["y.npy: ", "argument 2", "writes none"]),
        ("--in x.npy --in x.npy", ["x.npy: ", "argument 1", "--in-out"]),
    ] {
        folder.refuses(&run(files), &causes);
    }
    let partial = folder.result_of(&run("--in long.npy --out y.npy:i32[9] --partial"), b"");
    assert_eq!(partial, [&SCALED[..], &[0]].concat());
}

#[test]
fn a_type_that_the_design_cannot_mean_is_refused_unless_it_is_confirmed() {
    let folder = Folder::new();
    folder.write("copy", undeclared_copy().to_airbin().unwrap());
    folder.save("wide.npy", &[1i64, 2, 3, 4]);
    folder.save("floats.npy", &[0.5f32; 16]);
    for design in ["copy", "npu.pdi --insts insts", "graph"] {
        let arguments = format!("{design} --in wide.npy --out y.npy:i32[8]");
        folder.refuses(&arguments, &["wide.npy: it is i64[4]", "astype"]);
    }
    let confirmed = folder.result_of("copy --in wide.npy:i64[4] --out y.npy:i32[8]", b"");
    assert_eq!(confirmed, [1, 0, 2, 0, 3, 0, 4, 0]);
    folder.refuses("copy --in wide.npy:i32[8] --out y.npy:i32[8]", &["i64[4], not i32[8]"]);
    for option in ["--timeout=9", "--partial"] {
        let arguments =
            format!("npu.pdi --insts insts --in floats.npy --out y.npy:i32[8] {option}");
        folder.refuses(&arguments, &["floats.npy: it is f32[16]", "2 bytes for each", "astype"]);
    }
}

#[test]
fn text_and_pipes_are_read_as_what_they_hold() {
    let folder = Folder::new();
    let saved: String = EIGHT.iter().map(|&n| format!("{:.18e}\n", f64::from(n))).collect();
    for (name, text) in [("x.txt", &*saved), ("x.out", &saved), ("x.csv", "1,-2,3,4\n5,6,-7,100\n")]
    {
        folder.write(name, text);
        assert_eq!(folder.result_of(&format!("graph --in {name} --out y.npy:i32[8]"), b""), SCALED);
        let npu = |shape| format!("npu.pdi --insts insts --in {name}{shape} --out y.npy:i32[8]");
        assert_eq!(folder.result_of(&npu(":i32[2,4]"), b""), SCALED);
        folder.refuses(&npu(""), &[name, "it is text", "PATH:SHAPE"]);
    }
    for name in ["x.npy", "x.txt", "x.csv"] {
        let piped =
            folder.result_of("graph --in /dev/stdin --out y.npy:i32[8]", &folder.read(name));
        assert_eq!(piped, SCALED, "{name}");
    }
    assert_eq!(folder.aie("run graph --in x.csv:i32[8]@x --out y.csv:i32[2,4]", b"").0, 0);
    assert_eq!(folder.read("y.csv"), b"4,-8,12,16\n20,24,-28,400\n");
}

#[test]
fn text_gives_its_numbers_or_the_line_that_is_wrong() {
    let folder = Folder::new();
    let path = folder.0.path().join("x.csv");
    let open = |text: &[u8], shape: &str| {
        fs::write(&path, text).unwrap();
        Tensor::open_as(&path, &shape.parse::<Shape>().unwrap())
    };
    let utf16: Vec<u8> =
        "\u{FEFF}1\t-2\r\n3\t4".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [
        &b"# title\n 1 , -2 \n\n3,4 # note\n"[..],
        b"\xEF\xBB\xBF\"1\";\"-2\";\r\n;;\r\n+3.0;4e0;\r\n",
        b"1  -2\r3 4\r",
        &utf16,
    ] {
        assert_eq!(open(text, "i16[2,2]").unwrap().to_vec::<i16>().unwrap(), [1, -2, 3, 4]);
    }
    for (text, shape, cause) in [
        ("a,b\n1,2", "i32[2]", "line 1: `a` is not a plain number"),
        ("1\n#DIV/0!\n2", "i32[2]", "line 2: `#DIV/0!` is a spreadsheet's error"),
        ("1\n2.5", "i32[2]", "line 2: `2.5` is not a whole i32"),
        ("1,,3", "i32[2]", "a number is missing"),
        ("1,2\n3", "i32[3]", "line 2 has 1 numbers, and line 1 has 2"),
        ("1,5;2,5", "f32[4]", "decimal point"),
        ("128", "i8[1]", "outside the range of i8"),
        ("-1", "u64[1]", "outside the range of u64"),
        ("1e5", "f16[1]", "outside the range of f16"),
        ("9.007199254740993e15", "i64[1]", "too large to be exact"),
        ("1,2,3\n4,5,6", "i32[3,2]", "it is i32[2,3], not i32[3,2]"),
    ] {
        assert_says(open(text.as_bytes(), shape).unwrap_err(), &["x.csv", cause]);
    }
    for tensor in [
        Tensor::new(&[0.1f32, f32::MIN_POSITIVE, f32::NEG_INFINITY, -0.0], &[2, 2]),
        Tensor::new(&[aie_runtime::program::bf16::PI], &[1]),
        Tensor::new(&[i64::MIN, i64::MAX], &[2]),
        Tensor::new(&[u64::MAX], &[1]),
    ] {
        let tensor = tensor.unwrap();
        tensor.save(&path).unwrap();
        assert_eq!(Tensor::open_as(&path, tensor.shape()).unwrap(), tensor);
    }
}

#[test]
fn a_stream_updates_a_file_in_place() {
    let folder = Folder::new();
    // Points the output's address patch, of 12 words, at argument 0.
    let mut stream = folder.read("insts");
    let is_second = |op: &[u8]| op[..8] == [0x81, 0, 0, 0, 48, 0, 0, 0] && op[32] == 1;
    let patch = stream.windows(48).position(is_second).unwrap();
    stream[patch + 32] = 0;
    folder.write("insts", stream);
    folder.write("y.npy", folder.read("x.npy"));
    assert_eq!(folder.result_of("npu.pdi --insts insts --in-out y.npy", b""), SCALED);
    folder.refuses("npu.pdi --insts insts --out y.npy:i32[8]", &["y.npy: ", "reads", "--in-out"]);
    folder.refuses("graph --in-out x.npy", &["x.npy: ", "--insts"]);
}

#[test]
fn no_report_or_output_replaces_another_file_of_the_command() {
    let folder = Folder::new();
    let contents = || ["npu.pdi", "insts", "x.npy"].map(|name| folder.read(name));
    let (before, run) = (contents(), "run npu.pdi --insts insts --in x.npy --out");
    for line in [
        &format!("{run} y.npy:i32[8] --trace ./x.npy"),
        &format!("{run} y.npy:i32[8] --trace ./y.npy"),
        &format!("{run} y.npy:i32[8] --trace insts"),
        &format!("{run} npu.pdi:i32[8]"),
        "inspect npu.pdi --svg ./npu.pdi",
    ] {
        let (status, errors) = folder.aie(line, b"");
        assert_says(format!("status {status}, {errors}"), &["status 2", "would overwrite"]);
        assert!(contents() == before && !folder.0.path().join("y.npy").exists(), "{line}");
    }
}

#[test]
fn an_npu_design_that_cannot_run_gives_the_real_cause() {
    let folder = Folder::new();
    let mut builder = Program::builder(Description::NPU2);
    let touch = |array: &aie_runtime::hal::tile::Array<_, _>, col| {
        array.tile(tile(col, 2))?.data_memory()?.write_word(Bytes(0), 1)
    };
    builder.configure(|array| touch(array, 0).and(touch(array, 7))).unwrap();
    folder.write("wide.pdi", builder.build().unwrap().to_pdi(Description::NPU2).unwrap());
    let on_npu1 = "wide.pdi --insts insts --in x.npy --device virtual:npu1";
    folder.refuses(on_npu1, &["npu1", "needs 8 columns"]);
    // With no device named it goes to the NPU that it fits, and gets as far as its buffers.
    folder.refuses("wide.pdi --insts insts --in x.npy", &["uses 2 buffers"]);
    folder.refuses("npu.pdi --out y.npy:i32[8] --timeout 1", &["no instruction stream"]);

    let Some(xclbin) = aie_tests::corpus("bf16_add/design.xclbin") else { return };
    folder.write("design.xclbin", fs::read(xclbin).unwrap());
    folder.refuses("design.xclbin --in x.npy --out y.npy:i32[8]", &["an xclbin needs", "--insts"]);
}
