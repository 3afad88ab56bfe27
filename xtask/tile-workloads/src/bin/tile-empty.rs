//! An empty program, against which `tile-size` is measured.

fn main() {}
