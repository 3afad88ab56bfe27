#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| aie_fuzz::link(
    input,
    &[(0, b"\x7fELF\x01\x01"), (16, &[1, 0])]
));
