//! Refuses a trait of the user's whose method the host could call in place of a standard one.
//!
//! Rust tries an array before its slice, and a reference before the number behind it, so such a
//! trait wins on the host, unseen by the tree. A decoy trait gives every type each method that the
//! kernel calls. Trying that on those earlier receivers is ambiguous just where the user's applies.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};

use crate::call::is_among;

const SHARED_SLICE: &str = "as_flattened chunks chunks_exact is_empty iter len load split_at \
    vectors windows";
const MUTABLE_SLICE: &str = "as_flattened_mut chunks_exact_mut chunks_mut copy_from_slice fill \
    iter_mut reverse split_at_mut store swap vectors_mut";

/// The receivers that Rust can try before that of the standard method `name`.
fn earlier_receivers(name: &str) -> Vec<TokenStream> {
    let arrays = [quote!(array), quote!(&array), quote!(&mut array)];
    let unordered = [quote!(&0.0), quote!(&mut 0.0), quote!(&half), quote!(&mut half)];
    let vectors = [quote!(&vector), quote!(&mut vector), quote!(&mask), quote!(&mut mask)];
    let integers = [quote!(&0), quote!(&mut 0), quote!(&&0), quote!(&&0.0)];
    match name {
        // Rust's own traits have these for a reference, so a clash is ambiguous already.
        "clone" | "into" | "into_iter" => Vec::new(),
        "min" | "max" | "clamp" => [unordered, vectors].concat(),
        "as_slice" => vec![quote!(array), quote!(&mut array)],
        "as_mut_slice" => arrays[..2].to_vec(),
        "map" => arrays[1..].to_vec(),
        "contains" => vec![quote!(0..0), quote!(0..=0)],
        "any" | "all" => [&vectors[..], &[quote!(0..0), quote!(<[_]>::iter(&array))]].concat(),
        _ if is_among(SHARED_SLICE, name) => [&arrays[..], &[quote!(&mut array[..])]].concat(),
        _ if is_among(MUTABLE_SLICE, name) => [&arrays[..], &[quote!(&array[..])]].concat(),
        _ => [unordered, vectors, integers].concat(),
    }
}

/// Code that never runs, and does not compile if one of `methods` may be the user's own.
pub(crate) fn check(home: &TokenStream, methods: &[Ident]) -> TokenStream {
    let calls = methods.iter().flat_map(|name| {
        let receivers = earlier_receivers(&name.to_string()).into_iter();
        receivers.map(move |receiver| quote_spanned!(name.span()=> (#receiver).#name();))
    });
    quote! {
        let _ = || {
            trait KernelsCallStandardMethodsSoRenameYours: Sized { #(fn #methods(self) {})* }
            impl<T> KernelsCallStandardMethodsSoRenameYours for T {}
            // What is left open matches any trait's types, and is settled only at the end.
            let (mut array, mut half): ([_; _], #home::bf16) = __aie::never();
            let (mut vector, mut mask): (#home::Vector<_, _>, #home::Mask<_>) = __aie::never();
            #(#calls)*
            let _: ([u8; 0], #home::Vector<u8, 2>, #home::Mask<2>) = (array, vector, mask);
        };
    }
}
