#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| aie_fuzz::exercise(input, &[(0, b"xclbin2\0")]));
