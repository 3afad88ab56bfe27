//! What is refused when a graph is built. `tests/refused` has what rustc refuses.

use aie_kernel::{Kernel, Vector, Vectors, kernel, library};

#[kernel]
fn endless(n: u32) -> u32 {
    if n == 0 { 0 } else { endless(n - 1) + 1 }
}

const LINE: u32 = line!();
#[kernel]
fn mistaken(x: &[u32], y: &mut [u32; 8], case: u8) {
    match case {
        0 => y[0] = x[12],
        1 => y[0] = x.vectors::<8>().map(|x| x.reduce_sum()).sum(),
        2 => y.store(0, x.load::<8>(0).slide(Vector::zero(), x[0] as usize)),
        3 => y[0] = if x[0] > 0 { x } else { &y[..] }[0],
        4 => y[0] = [0; 100_000][x[0] as usize],
        5 => y[0] = x[0].min(usize::MAX as u32),
        6 => y.store(0, (x.load::<8>(0).cast::<i64>() * 3).cast()),
        _ => y[0] = endless(x[0]),
    }
}

#[test]
fn each_mistake_names_its_line_and_its_cure() {
    let reasons = [
        "index 12 is out of range for `x`, of length 12",
        "`x`, of length 12 is not a whole number of 8 lanes",
        "must be a constant",
        "choose an index into one array",
        "400000 bytes does not fit",
        "have 32 bits on a core",
        "write `shift_saturate` or `cast` first",
    ];
    let error = |case| mistaken::function(&[12, 8], &[("case", case)]).unwrap_err();
    for (case, reason) in (0..).zip(reasons) {
        assert!(error(case).reason.contains(reason), "{}", error(case));
        assert_eq!(error(case).location.line, LINE + 4 + case as u32, "{}", error(case));
    }
    assert!(error(7).reason.contains("cannot recurse"), "{}", error(7));
}

#[kernel]
fn lacking(x: &[i32], y: &mut [i32], case: u8) {
    y[0] = match case {
        0 => (x[0] as f32 % 2.0) as i32,
        1 => x.iter().filter(|n| **n > 0).enumerate().map(|(i, _)| i as i32).sum(),
        2 => x.contains(&3).into(),
        3 => ([x[0], 1] == [x[1], 1]).into(),
        4 => ((x[0], 1) == (x[1], 1)).into(),
        5 => (0..i64::from(x[0])).count() as i32,
        6 => [[x[0]; 2]; 2].as_flattened()[3],
        _ => (if x[0] > 0 { [0; 16] } else { [1; 16] })[3],
    };
}

#[test]
fn what_only_a_build_refuses_says_what_to_write() {
    for case in 0..8 {
        let error = lacking::function(&[4, 1], &[("case", case)]).unwrap_err();
        assert!(error.reason.contains("; write "), "{error}");
    }
}

#[test]
fn arguments_are_checked() {
    let cases: [(&[_], &[_], _); 5] = [
        (&[12, 9], &[("case", 0)], "`y` takes 8 elements, and is given 9"),
        (&[12], &[("case", 0)], "takes 2 arguments (`x`, `y`), and is given 1"),
        (&[12, 8], &[], "write `.constant(\"case\", ..)`"),
        (&[12, 8], &[("case", 256)], "cannot hold 256"),
        (&[12, 8], &[("cease", 0)], "takes no `cease`"),
    ];
    for (lengths, constants, reason) in cases {
        let error = mistaken::function(lengths, constants).unwrap_err();
        assert!(error.reason.contains(reason), "{error}");
    }
    let error = library::add::<i8>::function(&[64, 32, 64], &[]).unwrap_err();
    assert_eq!(error.reason, "the inputs differ in length: 64 and 32");
}

#[test]
fn what_the_language_lacks_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
