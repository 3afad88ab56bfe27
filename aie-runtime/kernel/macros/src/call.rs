//! Calls of helpers, of the methods that the compiler knows, and of macros.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprPath, Lit, Macro, Token};

use crate::body::{Body, Helper};

/// Methods whose result has a type that only rustc knows.
const INFERRED: &str = "bitcast cast concat default from from_array from_bits from_f32 from_fn \
    from_le_bytes into load part product shift_round_even_saturate shift_round_saturate \
    shift_saturate splat sum widening_mul zero";

/// Methods whose result follows from their arguments.
const PLAIN: &str = "abs abs_diff all any as_flattened as_flattened_mut as_mut_slice as_slice \
    cast_signed cast_unsigned ceil chunks chunks_exact chunks_exact_mut chunks_mut clamp clone \
    cloned contains copied copy_from_slice count count_ones deinterleave div_ceil enumerate exp \
    fill filter floor fold for_each interleave into_iter is_empty is_multiple_of is_power_of_two \
    isqrt iter iter_mut leading_zeros len ln mac mac_matrix mac_sliding map max min msc mul_add \
    next_multiple_of pow powi recip reduce_max reduce_min reduce_sum rem_euclid rev reverse \
    reverse_bits reversed rotate_left rotate_right round round_ties_even rsqrt saturating_add \
    saturating_sub select signum simd_eq simd_ge simd_gt simd_le simd_lt simd_ne skip slide \
    split_at split_at_mut sqrt step_by store swap swizzle take tanh to_array to_bits to_f32 \
    to_le_bytes trailing_zeros transpose trunc unsigned_abs windows wrapping_abs wrapping_add \
    wrapping_mul wrapping_neg wrapping_shl wrapping_shr wrapping_sub zip";

/// Methods that depend on the width of their result, and of their receiver.
const SIZED_RESULT: &str = "abs cast_signed cast_unsigned from_le_bytes next_multiple_of pow \
    product reverse_bits rotate_left rotate_right saturating_add saturating_sub sum wrapping_abs \
    wrapping_add wrapping_mul wrapping_neg wrapping_shl wrapping_shr wrapping_sub";
const SIZED_RECEIVER: &str = "count_ones leading_zeros to_le_bytes trailing_zeros";

/// Functions that take no `self`, so that a method of this name is the user's own.
const CONSTRUCTORS: &str =
    "default from from_array from_bits from_f32 from_fn from_le_bytes splat zero";

/// Types whose names do not start with a capital, and modules of `std` with functions that we know.
const OWNERS: &str = "i8 u8 i16 u16 i32 u32 i64 u64 isize usize f32 f64 bf16 bool array cmp mem";

pub(crate) fn is_among(list: &str, name: &str) -> bool {
    list.split(' ').any(|other| other == name)
}

/// Whether a method would work on it where it is, and not on a temporary.
fn is_place(expr: &Expr) -> bool {
    match expr {
        Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
            is_place(expr)
        }
        _ => matches!(expr, Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Unary(_)),
    }
}

fn advice(name: &str) -> String {
    let instead = match name {
        "get" | "get_mut" | "first" | "last" | "get_unchecked" => "write an index, as in `x[i]`",
        "try_into" | "try_from" => "write `as`, or `assert!`",
        "unwrap" | "expect" | "unwrap_or" | "is_some" | "is_none" => {
            "it has no `Option`, so write a variable that starts with the default"
        }
        "copy_within" => "write a `for` loop",
        "as_chunks" => "write `chunks_exact`",
        "as_chunks_mut" => "write `chunks_exact_mut`",
        "collect" | "to_vec" | "push" | "new" | "with_capacity" => {
            "it has no heap, so write an array, as in `[0; 64]`"
        }
        "find" | "position" | "take_while" | "next" | "chain" | "flatten" | "flat_map"
        | "reduce" | "max_by_key" | "min_by_key" | "sort" | "sort_unstable" => "write a `for` loop",
        "powf" => "write `(y * x.ln()).exp()`",
        "exp2" | "log2" | "log10" => "write `exp` or `ln`, with a factor",
        "sin" | "cos" | "tan" | "atan2" => "write a polynomial, or look it up in a `const` table",
        _ if name.starts_with("checked_") || name.starts_with("overflowing_") => {
            "write the `wrapping_` or `saturating_` method"
        }
        _ => "write a `#[kernel]` function that does it, and call that",
    };
    format!("a kernel cannot call `{name}`; {instead}")
}

impl Body {
    pub(crate) fn method(&mut self, expr: &mut Expr) -> TokenStream {
        let Expr::MethodCall(call) = expr else { return TokenStream::new() };
        let name = call.method.clone();
        let extreme = |call: &syn::ExprMethodCall| {
            let names = [("min", "least"), ("max", "greatest")];
            names.into_iter().find(|(name, _)| call.method == name && call.args.is_empty())
        };
        if extreme(call).is_some() {
            return self
                .refuse(&name, "a kernel has no `Option`; write `.unwrap()` right after this");
        }
        if let (true, Expr::MethodCall(inner)) = (name == "unwrap", &mut *call.receiver)
            && let Some((_, name)) = extreme(inner)
        {
            let items = self.expression(&mut inner.receiver);
            return quote!(Expr::Method(#name, None, &[#items]));
        }
        if is_among(CONSTRUCTORS, &name.to_string()) {
            return self.refuse(&name, &advice(&name.to_string()));
        }
        if (name == "any" || name == "all") && call.args.len() == 1 && is_place(&call.receiver) {
            let advice = format!(
                "a kernel cannot advance an iterator in a variable; write `{name}` where it is made"
            );
            return self.refuse(&name, &advice);
        }
        // A function's name stands for a closure that calls it.
        let arity = match name.to_string().as_str() {
            "map" | "for_each" => 1,
            "fold" => 2,
            _ => 0,
        };
        if let Some(last @ Expr::Path(_)) = call.args.last_mut().filter(|_| arity > 0)
            && self.local(last).is_none()
        {
            let names = Vec::from_iter((0..arity).map(|n| format_ident!("__argument{n}")));
            *last = syn::parse_quote_spanned!(last.span()=> |#(#names),*| #last(#(#names),*));
        }
        if !self.methods.contains(&name) {
            self.methods.push(name.clone());
        }
        let arguments = self.list([&mut *call.receiver].into_iter().chain(&mut call.args));
        self.builtin(&name, &arguments, expr)
    }

    fn builtin(
        &mut self,
        name: &syn::Ident,
        arguments: &TokenStream,
        expr: &mut Expr,
    ) -> TokenStream {
        let text = name.to_string();
        let through = match text.as_str() {
            "vectors" => Some("items"),
            "vectors_mut" => Some("items_mut"),
            _ if is_among(INFERRED, &text) => Some("value"),
            _ if is_among(PLAIN, &text) => None,
            _ => return self.refuse(name, &advice(&text)),
        };
        let fact = through.map(|through| self.probed(expr, through));
        let fact = fact.map_or(quote!(None), |fact| quote!(Some(#fact)));
        let tree = quote!(Expr::Method(#text, #fact, #arguments));
        if is_among(SIZED_RESULT, &text) {
            return self.sized(expr, &tree);
        } else if !is_among(SIZED_RECEIVER, &text) {
            return tree;
        }
        let (probe, fact) = self.probe(name.span(), "size");
        match expr {
            Expr::MethodCall(syn::ExprMethodCall { receiver, .. }) => {
                **receiver =
                    Expr::Verbatim(quote_spanned!(name.span()=> (#receiver).__through(#probe)));
            }
            Expr::Call(call) => call.args.iter_mut().take(1).for_each(|receiver| {
                *receiver = Expr::Verbatim(quote_spanned!(name.span()=> #probe.value(#receiver)));
            }),
            _ => {}
        }
        quote!(Expr::Size(#fact, &#tree))
    }

    pub(crate) fn call(&mut self, expr: &mut Expr) -> TokenStream {
        let Expr::Call(call) = expr else { return TokenStream::new() };
        let arguments = self.list(&mut call.args);
        let path = match &*call.func {
            Expr::Path(path) if self.local(&call.func).is_none() => path.clone(),
            _ => {
                let closure = self.expression(&mut call.func);
                return quote!(Expr::Apply(&#closure, #arguments));
            }
        };
        let mut names = path.path.segments.iter().rev().map(|segment| &segment.ident);
        let Some(name) = names.next() else { return TokenStream::new() };
        let owner = names.next().map(ToString::to_string).unwrap_or_default();
        if name == "size_of" {
            let fact = self.constant(expr);
            quote!(Expr::Constant(#fact))
        } else if name.to_string().starts_with(char::is_uppercase) {
            self.refuse(name, "a kernel has no structs or enums; write a tuple or a number")
        } else if path.qself.is_some()
            || owner.starts_with(char::is_uppercase)
            || is_among(OWNERS, &owner)
        {
            let (probe, fact) = self.probe(path.span(), "origin");
            let probed = quote_spanned!(path.span()=> #probe.value(#path));
            // A probe outlives the shadow, so one whose type could borrow sees a call that does not.
            let other_call = match (owner.as_str(), name.to_string().as_str()) {
                (_, "from_fn") => Some(quote!(#probed(__aie::never::<fn(usize) -> _>()))),
                ("mem", "swap") => Some(quote!(#probed(&mut 0, &mut 0))),
                ("cmp", "min" | "max") => Some(quote!(#probed(0, 0); __aie::never())),
                _ => {
                    *call.func = Expr::Verbatim(probed);
                    None
                }
            };
            let tree = self.builtin(name, &arguments, expr);
            if let Some(other_call) = other_call {
                *expr = Expr::Verbatim(quote!((if __aie::never() { #expr } else { #other_call })));
            }
            quote!(Expr::Block(&[Expr::Origin(#fact), #tree]))
        } else {
            let fact = self.helper(path, call);
            quote!(Expr::Call(#fact, #arguments))
        }
    }

    /// `use` brings in the function, and its type if it has one. If not, the name goes on meaning
    /// the stand-in of an outer scope, whose bound fails with advice.
    fn helper(&mut self, mut path: ExprPath, call: &mut ExprCall) -> usize {
        let span = path.span();
        let alias = format_ident!("__Helper{}", self.helpers.len(), span = span);
        let generics =
            path.path.segments.last_mut().map(|last| std::mem::take(&mut last.arguments));
        let anything = call.args.iter().map(|_| quote!(_: impl Sized));
        self.helpers.push(Helper {
            import: quote_spanned!(span=> use #path as #alias;),
            stand_in: quote_spanned! {span=>
                enum #alias {}
                impl #alias {
                    fn __call<T>(_: __aie::Probe<__aie::PlainFunction>, #(#anything),*) -> T {
                        __aie::never()
                    }
                }
            },
        });
        let (probe, fact) = self.probe(span, "helper");
        *call.func = Expr::Verbatim(quote_spanned!(span=> #alias #generics::__call));
        call.args.insert(0, Expr::Verbatim(probe.into_token_stream()));
        fact
    }

    /// The tree and the shadow of a macro.
    pub(crate) fn macro_call(&mut self, call: &Macro) -> (TokenStream, TokenStream) {
        let name = call.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
        // These still count in the shadow, since they may be what chooses a type.
        if is_among(
            "print println eprint eprintln debug_assert debug_assert_eq debug_assert_ne",
            &name,
        ) {
            return (quote!(Expr::Tuple(&[])), call.to_token_stream());
        }
        let arguments = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        let mut arguments: Vec<_> = arguments.into_iter().flatten().collect();
        let message = |text: Option<&Expr>| match text {
            Some(Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. })) => text.value(),
            _ => format!("`{name}!({})` failed", call.tokens),
        };
        match (name.as_str(), &mut arguments[..]) {
            ("dbg", [value]) => (self.expression(value), quote!((#value))),
            ("panic" | "unreachable" | "todo" | "unimplemented", rest) => {
                let message = message(rest.first());
                (quote!(Expr::Assert(None, #message)), call.to_token_stream())
            }
            ("assert", [condition, rest @ ..]) => {
                let (message, tree) = (message(rest.first()), self.expression(condition));
                let shadow = quote!(::core::assert!(#condition, ""));
                (quote!(Expr::Assert(Some(&#tree), #message)), shadow)
            }
            ("assert_eq" | "assert_ne", [left, right, rest @ ..]) => {
                let (message, equal) = (message(rest.first()), name == "assert_eq");
                let trees = [self.expression(left), self.expression(right)];
                let shadow = quote!(::core::assert!((#left) == (#right), ""));
                (quote!(Expr::AssertEqual(#equal, &[#(#trees),*], #message)), shadow)
            }
            _ => {
                let advice = match name.as_str() {
                    "vec" => "it has no heap, so write an array, as in `[0; 64]`",
                    "matches" => "write `match`",
                    _ => "write a `#[kernel]` function instead",
                };
                let text = format!("a kernel cannot use `{name}!`; {advice}");
                (self.refuse(&call.path, &text), TokenStream::new())
            }
        }
    }
}
