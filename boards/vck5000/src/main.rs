//! The VCK5000's firmware image.

fn main() {}
