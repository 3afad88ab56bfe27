//! The tile drivers, through their public API. `cargo xtask vectors` checks their encodings.
#![allow(unsafe_code)]

mod drivers;
mod ownership;
mod registers;
mod snapshot;
mod tokens;
mod transfers;

#[test]
fn misuse_of_buffers_and_tokens_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/tile/refused/*.rs");
}
