//! Kernels, run natively and through their IR.

mod ir;
