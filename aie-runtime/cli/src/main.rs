//! The `aie` command.

fn main() {}
