//! The decoder, the printer and the assembler, through the public API.

mod assembler;
mod elf;
mod hazards;
mod reference;
mod vectors;
