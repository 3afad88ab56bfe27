//! Files that NumPy wrote.

use std::fs;

use aie_runtime::{Bytes, Col, Program, Shape, Tensor};
use aie_tests::{aie, assert_mentions, example, succeed};

use crate::from_hex;

/// The array, its shape or `refused`, its bytes or the cause, and the file.
fn samples() -> impl Iterator<Item = [&'static str; 4]> {
    let rows = include_str!("../../data/numpy.tsv").lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| row.split('\t').collect::<Vec<_>>().try_into().unwrap())
}

fn sample(array: &str) -> Vec<u8> {
    from_hex(samples().find(|row| row[0] == array).unwrap()[3])
}

#[test]
fn each_gives_numpys_own_values_or_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let [npy, raw] = ["a.npy", "a.raw"].map(|name| folder.path().join(name));
    assert_eq!(samples().count(), 33);
    for [array, shape, expected, file] in samples() {
        fs::write(&npy, from_hex(file)).unwrap();
        if shape == "refused" {
            assert_mentions(Tensor::open(&npy).unwrap_err(), &["a.npy", expected]);
            continue;
        }
        let tensor = Tensor::open(&npy).unwrap();
        assert_eq!(*tensor.shape(), shape.parse::<Shape>().unwrap(), "{array}");
        tensor.save(&raw).unwrap();
        assert_eq!(fs::read(&raw).unwrap(), from_hex(expected), "{array}");
        tensor.save(&npy).unwrap();
        assert_eq!(Tensor::open(&npy).unwrap(), tensor, "{array}");
    }
}

#[test]
fn a_file_cut_short_anywhere_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (path, file) = (folder.path().join("a.npy"), sample("a.astype('<i4'), version 2"));
    for len in 0..file.len() {
        fs::write(&path, &file[..len]).unwrap();
        assert!(Tensor::open(&path).is_err(), "{len} bytes");
    }
}

#[test]
fn run_takes_them_and_never_mistakes_one_for_raw_bytes() {
    let folder = tempfile::tempdir().unwrap();
    Program::pass_through(Col(2), 0, Bytes(4)).unwrap().save(folder.path().join("design")).unwrap();
    let run = |name: &str, array: &str, output: &str| {
        fs::write(folder.path().join(name), sample(array)).unwrap();
        let arguments = ["run", "design", "--in", name, "--out", output];
        let ended = aie().args(arguments).current_dir(&folder).output().unwrap();
        (ended.status.success(), String::from_utf8(ended.stderr).unwrap())
    };
    let result = || Tensor::open(folder.path().join("y.npy")).unwrap().to_vec::<i32>().unwrap();

    let silent = (true, String::new());
    assert_eq!(run("x.npy", "np.asfortranarray(a, '>i4'), version 3", "y.npy:i32[2,4]"), silent);
    assert_eq!(result(), [1, -2, 3, 4, 5, 6, -7, 100]);
    assert_eq!(run("x.dat", "np.int32(-7)", "y.npy:i32[]"), silent);
    assert_eq!(result(), [-7]);
    for (name, array, output, succeeds, cause) in [
        ("x.npy", "np.zeros((0, 3), 'i4')", "y.npy:i32[1]", false, "empty"),
        ("x.npz", "np.savez_compressed(a[0, :1])", "y.npy:i32[1]", false, ".npz archive"),
        ("x.npy", "np.int32(-7)", "y.npz:i32[1]", false, ".npz archive"),
        ("x.bin", "np.int32(-7)", "y.npy:i32[33]", false, "it is a NumPy file"),
        ("x.WAV", "np.int32(-7)", "y.npy:i32[33]", false, "sound and image files"),
        ("x.dat", "np.savez_compressed(a[0, :1])", "y.npy:i32[1]", false, ".npz archive"),
        (
            "x.npy",
            "a.astype('<i8')",
            "y.npy:i32[16]",
            false,
            "x.npy: it is i64[2,4], which is NumPy's default",
        ),
    ] {
        let (succeeded, errors) = run(name, array, output);
        assert_eq!(succeeded, succeeds, "{errors}");
        assert_mentions(errors, &[cause]);
    }
}

#[test]
fn matmul_multiplies_them_or_names_their_type() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let mut matmul = example("matmul");
    matmul.args(["a.npy", "b.npy", "c.npy"].map(path));
    Tensor::new(&[1, 1, 1, 1], &[4, 1]).unwrap().save(path("b.npy")).unwrap();

    fs::write(path("a.npy"), sample("np.asfortranarray(a, '>i4'), version 3")).unwrap();
    succeed(&mut matmul);
    fs::write(path("a.npy"), sample("a.astype('<i8')")).unwrap();
    let errors = String::from_utf8(matmul.output().unwrap().stderr).unwrap();
    assert_mentions(errors, &["a.npy is i64[2,4]", "int32"]);
    assert_eq!(Tensor::open(path("c.npy")).unwrap().to_vec::<i32>().unwrap(), [6, 104]);
}
