//! Compiled kernels on the model's cores, against the IR's interpreter.

mod differential;
mod edges;
mod library;
mod random;
mod rig;
mod shrink;
