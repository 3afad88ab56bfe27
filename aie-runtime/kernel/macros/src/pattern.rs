//! Patterns, and the variables that they bring into scope.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, Lit, Pat, RangeLimits, UnOp};

use crate::body::Body;

impl Body {
    pub(crate) fn pattern(&mut self, pattern: &Pat) -> TokenStream {
        let tree = match pattern {
            Pat::Wild(_) => quote!(Ignore),
            Pat::Type(typed) => return self.pattern(&typed.pat),
            Pat::Paren(inner) => return self.pattern(&inner.pat),
            Pat::Ident(name) if name.by_ref.is_some() || name.subpat.is_some() => {
                self.refuse(name, "a kernel has no `ref` or `@` patterns; write a plain name")
            }
            Pat::Ident(name) if name.ident.to_string().starts_with(char::is_uppercase) => {
                let bound = self.bound(&syn::parse_quote!(#name));
                quote!(Range(#bound, #bound, true))
            }
            Pat::Ident(name) => {
                let (local, mutable) = (self.locals, name.mutability.is_some());
                self.scope.push((name.ident.clone(), local));
                self.locals += 1;
                quote!(Bind(#local, #mutable))
            }
            Pat::Reference(to) => {
                let inner = self.pattern(&to.pat);
                quote!(Reference(&#inner))
            }
            Pat::Tuple(syn::PatTuple { elems, .. }) | Pat::Slice(syn::PatSlice { elems, .. }) => {
                let parts: Vec<_> = elems.iter().map(|part| self.pattern(part)).collect();
                quote!(Parts(&[#(#parts),*]))
            }
            Pat::Or(or) => {
                let before = self.locals;
                let cases: Vec<_> = or.cases.iter().map(|case| self.pattern(case)).collect();
                if self.locals != before {
                    self.refuse(or, "a kernel binds no names within `|`; write an arm for each");
                }
                quote!(Any(&[#(#cases),*]))
            }
            Pat::Lit(_) | Pat::Path(_) => {
                let bound = self.bound(&syn::parse_quote!(#pattern));
                quote!(Range(#bound, #bound, true))
            }
            Pat::Range(range) => {
                let [start, end] = [&range.start, &range.end]
                    .map(|end| end.as_ref().map_or(quote!(None), |end| self.bound(end)));
                let inclusive = matches!(range.limits, RangeLimits::Closed(_));
                quote!(Range(#start, #end, #inclusive))
            }
            Pat::Rest(_) => {
                self.refuse(pattern, "a kernel has no `..` in patterns; write each `_`")
            }
            _ => {
                self.refuse(pattern, "a kernel has no structs or enums; write a tuple or a number")
            }
        };
        quote!(__aie::Pattern::#tree)
    }

    /// A number in a pattern, as a fact. A literal takes the type of what it is matched with.
    fn bound(&mut self, expr: &Expr) -> TokenStream {
        let (sign, magnitude) = match expr {
            Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr, .. }) => (-1, &**expr),
            expr => (1, expr),
        };
        let fact = match magnitude {
            Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. }) => {
                let number: i64 = sign * number.base10_parse().unwrap_or(i64::MAX);
                self.constant(&number)
            }
            Expr::Lit(syn::ExprLit { lit: Lit::Bool(_) | Lit::Byte(_), .. }) | Expr::Path(_) => {
                self.constant(expr)
            }
            _ => return self.refuse(expr, "a kernel matches only integers and `bool`; write `if`"),
        };
        quote!(Some(#fact))
    }
}
