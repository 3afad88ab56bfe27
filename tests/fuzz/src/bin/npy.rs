#![no_main]

use aie_runtime::Tensor;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = aie_fuzz::scratch_file("array.npy", input);
    match Tensor::open(&path) {
        Ok(tensor) => {
            tensor.save(&path).expect("an array can be saved");
            assert_eq!(Tensor::open(&path).expect("a saved array opens"), tensor);
        }
        Err(error) => aie_fuzz::assert_printable(error),
    }
});
