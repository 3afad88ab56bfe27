//! The `#[kernel]` attribute. Use it through `aie-kernel` or `aie-runtime`.
//!
//! It keeps the function as it is, and adds a type of the same name that describes it:
//!
//! - a *tree* of the body, as constant data;
//! - a *shadow* of the body that is never run, in which a probe surrounds each literal, conversion
//!   and call. Rust infers the probes' types, so the compiler knows the types that rustc chose.

#![forbid(unsafe_code)]

extern crate proc_macro;

mod body;
mod call;
mod clash;
mod expression;
mod function;
mod pattern;

use proc_macro::TokenStream;
use quote::quote;

/// Makes a function a kernel, or a helper that kernels can call. It stays an ordinary function.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(&quote!(::aie_kernel), options.into(), item.into()).into()
}

/// Makes a function a kernel, or a helper that kernels can call. It stays an ordinary function.
#[proc_macro_attribute]
pub fn runtime_kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(&quote!(::aie_runtime::kernel), options.into(), item.into()).into()
}
