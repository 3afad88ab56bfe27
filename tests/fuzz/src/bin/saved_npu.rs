//! A graph that was saved for an NPU. Its names and rates go on to make a job's stream.

#![no_main]

use aie_hal::tile::Description;
use aie_runtime::{Bytes, Pattern, Program};

const MARKS: &[(usize, &[u8])] = &[(0, b"xclbin2\0")];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    aie_fuzz::exercise(input, MARKS);
    let Ok(program) = Program::from_bytes(aie_fuzz::marked(input, MARKS)) else { return };
    let whole = || Pattern::contiguous(Bytes(64)).expect("a short pattern");
    let _ = program.instructions(Description::NPU1, &[("x", whole()), ("y", whole())]);
    let _ = program.with_values("gain", &[5]);
    if let Ok(saved) = program.to_bytes() {
        Program::from_bytes(saved).expect("a saved program opens");
    }
});
