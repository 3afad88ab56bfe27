#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| aie_fuzz::exercise(input, &[(0, b"\x10\xff\x10\xad")]));
