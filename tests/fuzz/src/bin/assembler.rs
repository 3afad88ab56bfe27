#![no_main]

use aie_isa::{Generation, Listing};
use aie_runtime::Program;
use aie_runtime::program::Module;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let source = String::from_utf8_lossy(input);
    for isa in Generation::ALL {
        // The same bytes as machine code, for the decoder.
        let _ = Listing::new(isa, &input[..input.len().min(64)]).to_string();
        match aie_isa::assemble(isa, &source) {
            Ok(module) => {
                Module::assemble("fuzz", isa, &source).expect("what assembles is a module");
                let _ = Program::from_bytes(module.to_elf()).expect("its ELF file opens");
            }
            Err(error) => drop(error.to_string()),
        }
    }
});
