#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| aie_fuzz::link(input, &[(0, b"!<arch>\n")]));
