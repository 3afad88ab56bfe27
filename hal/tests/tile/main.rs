//! The tile drivers, through their public API. `cargo xtask vectors` checks their encodings.
#![allow(unsafe_code)]

mod drivers;
mod registers;
mod snapshot;
