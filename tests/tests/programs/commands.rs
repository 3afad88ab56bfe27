//! `aie run`, `aie inspect` and the examples.

use std::fs;
use std::path::Path;

use aie_runtime::Tensor;
use aie_runtime::hal::tile::Description;
use aie_tests::{aie, example, succeed};
use tempfile::TempDir;

use crate::assert_says;

/// A folder with a saved graph that multiplies objects of 4 by `gain` squared, and 8 numbers for it.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let program = crate::graphs::pipeline(2, 4).build(Description::XCVC1902).unwrap();
    program.save(folder.path().join("design")).unwrap();
    Tensor::new(&[1, 2, 3, 4, 5, 6, 7, 8], &[2, 4])
        .unwrap()
        .save(folder.path().join("x.npy"))
        .unwrap();
    folder
}

/// The exit status and standard error of `aie run design ARGUMENTS`.
fn run(folder: &TempDir, arguments: &str) -> (i32, String) {
    let output = aie()
        .args(["run", "design"])
        .args(arguments.split(' '))
        .current_dir(folder)
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

/// A NumPy file of format 1.0, as its specification lays it out.
fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [
        &b"\x93NUMPY\x01\0"[..],
        &(header.len() as u16 + 1).to_le_bytes(),
        header.as_bytes(),
        b"\n",
        data,
    ]
    .concat()
}

fn numbers(path: &Path) -> Vec<i32> {
    Tensor::open(path).unwrap().to_vec().unwrap()
}

#[test]
fn a_saved_graph_runs_in_a_fresh_process_by_its_names() {
    let folder = folder();
    assert_eq!(
        run(&folder, "--set gain=-3 --out y.npy:i32[8]@y --in x.npy@x --trace t.json"),
        (0, String::new())
    );
    assert_eq!(numbers(&folder.path().join("y.npy")), [9, 18, 27, 36, 45, 54, 63, 72]);
    assert_says(fs::read_to_string(folder.path().join("t.json")).unwrap(), &["traceEvents"]);

    fs::write(folder.path().join("a@b:c"), [1i32, 0, -1, 5].map(i32::to_le_bytes).concat())
        .unwrap();
    assert_eq!(
        run(
            &folder,
            "--device virtual:vck5000,stock --column 35 --in a@b:c --out a@b:c:i32[4]@35.0"
        ),
        (0, String::new())
    );
    assert_eq!(
        fs::read(folder.path().join("a@b:c")).unwrap(),
        [4i32, 0, -4, 20].map(i32::to_le_bytes).concat()
    );
}

#[test]
fn numpy_files_are_read_in_any_order_and_byte_order() {
    let folder = tempfile::tempdir().unwrap();
    let (path, data) =
        (folder.path().join("a.npy"), [1, 4, 2, 5, 3, 6].map(i32::to_be_bytes).concat());
    fs::write(&path, npy("{'descr': '>i4', 'fortran_order': True, 'shape': (2, 3), }", &data))
        .unwrap();
    assert_eq!(numbers(&path), [1, 2, 3, 4, 5, 6]);

    let header = |code: &str, shape: &str| {
        format!("{{'descr': {code}, 'fortran_order': False, 'shape': {shape}}}")
    };
    let cases = [
        (header("'<i4'", "(7,)"), "takes 28 bytes, and it has 24"),
        (header("'<i4'", "(4294967296, 4294967296)"), "impossible"),
        (header("'<i4'", "(-6,)"), "damaged"),
        (header("'<c8'", "(3,)"), "complex"),
        (header("[('a', '<i4')]", "(6,)"), "structures"),
        (header("'<i4'", &"(".repeat(3000)), "damaged"),
    ];
    for (header, why) in cases {
        fs::write(&path, npy(&header, &data)).unwrap();
        assert_says(Tensor::open(&path).unwrap_err(), &["a.npy", why]);
    }
}

#[test]
fn a_run_that_fails_leaves_every_file_as_it_was() {
    let folder = folder();
    fs::write(folder.path().join("y.npy"), "precious").unwrap();
    fs::write(folder.path().join("odd"), [0; 20]).unwrap();
    let cases = [
        ("--in x.npy --out y.npy:i32[12]", 1, "would never be written"),
        ("--in x.npy --out y.npy:f32[8]", 1, "carries i32"),
        ("--in odd --out y.npy:i32[4]", 1, "odd: it has 20 bytes, and port `x`"),
        ("--in missing --out y.npy:i32[8]", 1, "cannot read missing"),
        (
            "--in x.npy@y --out y.npy:i32[8]",
            1,
            "input port `y` does not exist; choose from x (2.0)",
        ),
        ("--in x.npy --in x.npy --out y.npy:i32[8]", 1, "no input port left"),
        ("--in x.npy --out y.npy:i32[4]@y --out ./y.npy:i32[4]@y", 1, "two outputs"),
        ("--in x.npy --out y.npy:i32[4]@y --out no/z.npy:i32[4]@y", 1, "cannot write no/z.npy"),
        ("--in x.npy --out y.npy:i32[0]", 1, "empty"),
        ("--in x.npy --out y.npy:i32[8] --column 4", 1, "column 4 has no shim DMA"),
        ("--in x.npy --out y.npy:i32[8] --set gain=1.5", 1, "not a value of type i32"),
        ("--in x.npy --out y.npy:i32[8] --set gain=f32:1", 1, "holds i32, not f32"),
        ("--in x.npy --out y.npy:i32[8] --set gian=1", 1, "choose from gain, after0[0]"),
        ("--in x.npy --out y.npy", 2, "PATH:SHAPE"),
        ("--in x.npy --out y.npy:int[8]", 2, "the types are"),
        ("--in x.npy --out y.npy:i32[9999999999,9999999999]", 2, "too large"),
        ("--in x.npy --timeout nan", 2, "seconds"),
    ];
    for (arguments, status, why) in cases {
        let (got, errors) = run(&folder, arguments);
        assert_says(
            format!("{arguments}: status {got}, {errors}"),
            &[&format!("status {status}"), why],
        );
        assert_eq!(fs::read(folder.path().join("y.npy")).unwrap(), b"precious");
        assert_eq!(folder.path().read_dir().unwrap().count(), 4, "{arguments} left a file behind");
    }
}

#[test]
fn inspect_prints_text_or_one_json_value_and_draws() {
    let folder = folder();
    let inspect =
        |arguments: &[&str]| succeed(aie().arg("inspect").args(arguments).current_dir(&folder));
    assert_says(
        inspect(&["design", "--svg", "design.svg"]),
        &["AIRBIN", "(2, 0) MM2S 0 `x` -> (2, 1) S2MM 0 `x`", "gain: i32"],
    );
    assert_says(
        fs::read_to_string(folder.path().join("design.svg")).unwrap(),
        &["<svg", ">scale1<"],
    );
    let json: serde_json::Value = serde_json::from_str(&inspect(&["design", "--json"])).unwrap();
    assert_eq!(json["images"][0]["ports"][1]["name"], "y");
    let refused = aie().args(["inspect", "x.npy"]).current_dir(&folder).output().unwrap();
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(1), 0));
    assert_says(String::from_utf8_lossy(&refused.stderr), &["x.npy: invalid binary"]);
}

#[test]
fn the_examples_check_their_own_results() {
    for name in ["globals", "matmul", "stencil", "deadlock"] {
        assert_says(succeed(&mut example(name)), &["ok  "]);
    }
    assert_says(succeed(example("stencil").env("AIE_DEVICE", "virtual:npu1")), &["ok  "]);
    for name in ["quickstart", "transpose", "matmul"] {
        assert_says(succeed(example(name).env("AIE_DEVICE", "virtual:npu2")), &["ok  "]);
    }
    let refusal = example("globals").env("AIE_DEVICE", "virtual:npu1").output().unwrap();
    assert_says(
        String::from_utf8_lossy(&refusal.stderr),
        &["AIE1 assembly, which npu1 cannot run"],
    );
}

#[test]
fn matmul_takes_and_gives_numpy_files() {
    let folder = folder();
    Tensor::new(&[1, 0, -1, 2], &[4, 1]).unwrap().save(folder.path().join("b.npy")).unwrap();
    succeed(example("matmul").args(["x.npy", "b.npy", "c.npy"]).current_dir(&folder));
    assert_eq!(numbers(&folder.path().join("c.npy")), [6, 14]);
}
