//! Expressions, but for calls.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Block, Expr, Label, Lit, Member, RangeLimits, UnOp};

use crate::body::{Body, Target, label};

impl Body {
    pub(crate) fn expression(&mut self, expr: &mut Expr) -> TokenStream {
        match landmark(expr) {
            Some(span) => self.at(span, |body| body.translate(expr)),
            None => self.translate(expr),
        }
    }

    pub(crate) fn optional(&mut self, expr: Option<&mut Expr>) -> TokenStream {
        let tree = expr.map(|expr| self.expression(expr));
        tree.map_or(quote!(None), |tree| quote!(Some(&#tree)))
    }

    pub(crate) fn list<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a mut Expr>,
    ) -> TokenStream {
        let trees: Vec<_> = exprs.into_iter().map(|expr| self.expression(expr)).collect();
        quote!(&[#(#trees),*])
    }

    pub(crate) fn local(&self, expr: &Expr) -> Option<usize> {
        let Expr::Path(path) = expr else { return None };
        let name = path.path.get_ident()?;
        self.scope.iter().rev().find(|(other, _)| other == name).map(|&(_, local)| local)
    }

    fn translate(&mut self, expr: &mut Expr) -> TokenStream {
        self.check_attributes(attributes(expr));
        if let Some(number) = literal(expr) {
            let fact = self.probed(expr, "value");
            return quote!(Expr::Literal(#number, #fact));
        }
        match expr {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                self.expression(expr)
            }
            Expr::Infer(_) => quote!(Expr::Ignore),
            Expr::Path(_) | Expr::Const(_) => match self.local(expr) {
                Some(local) => quote!(Expr::Local(#local)),
                None => self.constant_tree(expr),
            },
            Expr::Lit(syn::ExprLit {
                lit: Lit::Bool(_) | Lit::Byte(_) | Lit::ByteStr(_), ..
            }) => self.constant_tree(expr),
            Expr::Unary(unary) => {
                let operand = self.expression(&mut unary.expr);
                let name = match unary.op {
                    UnOp::Deref(_) => return quote!(Expr::Dereference(&#operand)),
                    UnOp::Not(_) => "!",
                    _ => "-",
                };
                self.sized(expr, &quote!(Expr::Method(#name, None, &[#operand])))
            }
            Expr::Binary(binary) => {
                let (left, right) =
                    (self.expression(&mut binary.left), self.expression(&mut binary.right));
                let (is_update, name) = operator(binary.op);
                let operator = format_ident!("{name}");
                if is_update {
                    let (span, place) = (binary.op.span(), binary.left.clone());
                    let (probe, fact) = self.probe(span, "size");
                    *expr = Expr::Verbatim(quote_spanned! {span=>
                        (if __aie::never() { #probe.place(&(#place)); } else { #expr })
                    });
                    return quote!(Expr::Update(Operator::#operator, #fact, &#left, &#right));
                }
                let tree = quote!(Expr::Binary(Operator::#operator, &#left, &#right));
                match name {
                    "Div" | "And" | "Or" | "Eq" | "Ne" | "Lt" | "Le" | "Gt" | "Ge" => tree,
                    _ => self.sized(expr, &tree),
                }
            }
            Expr::Assign(assign) => {
                if let Some(rest) = rest(&assign.left) {
                    return self.refuse(rest, "a kernel has no `..` here; write `_` for each part");
                }
                let (place, value) =
                    (self.expression(&mut assign.left), self.expression(&mut assign.right));
                quote!(Expr::Assign(&#place, &#value))
            }
            Expr::Cast(cast) => {
                pass_on_type(&mut cast.expr, &cast.ty);
                let value = self.expression(&mut cast.expr);
                let fact = self.probed(expr, "value");
                quote!(Expr::Size(#fact, &Expr::Method("as", Some(#fact), &[#value])))
            }
            Expr::Reference(reference) => {
                let place = self.expression(&mut reference.expr);
                quote!(Expr::Reference(&#place))
            }
            Expr::Index(index) => {
                let (base, index) =
                    (self.expression(&mut index.expr), self.expression(&mut index.index));
                quote!(Expr::Index(&#base, &#index))
            }
            Expr::Field(syn::ExprField { base, member: Member::Unnamed(field), .. }) => {
                let (base, field) = (self.expression(base), field.index);
                quote!(Expr::Field(&#base, #field))
            }
            Expr::Range(range) => {
                let start = self.optional(range.start.as_deref_mut());
                let end = self.optional(range.end.as_deref_mut());
                let inclusive = matches!(range.limits, RangeLimits::Closed(_));
                quote!(Expr::Range(#start, #end, #inclusive))
            }
            Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. }) => {
                let parts = self.list(elems);
                quote!(Expr::Tuple(#parts))
            }
            Expr::Repeat(repeat) => {
                let value = self.expression(&mut repeat.expr);
                let fact = self.probed(expr, "value");
                quote!(Expr::Repeat(&#value, #fact))
            }
            Expr::Closure(closure) => {
                if let Some(word) = &closure.capture {
                    return self.refuse(word, "a kernel's closures borrow; leave out `move`");
                }
                self.within([Target::Return], |body| {
                    let inputs: Vec<_> = closure.inputs.iter().map(|p| body.pattern(p)).collect();
                    // It runs at the line of its caller until the tree states another.
                    let outer = std::mem::take(&mut body.line);
                    let tree = body.expression(&mut closure.body);
                    body.line = outer;
                    quote!(Expr::Closure(&[#(#inputs),*], &#tree))
                })
            }
            Expr::Call(_) => self.call(expr),
            Expr::MethodCall(_) => self.method(expr),
            Expr::Macro(call) => {
                let (tree, shadow) = self.macro_call(&call.mac);
                *expr = Expr::Verbatim(shadow);
                tree
            }
            _ => self.control(expr),
        }
    }

    fn constant_tree(&mut self, expr: &Expr) -> TokenStream {
        let fact = self.constant(expr);
        quote!(Expr::Constant(#fact))
    }

    fn control(&mut self, expr: &mut Expr) -> TokenStream {
        match expr {
            Expr::Block(syn::ExprBlock { label: None, block, .. }) => self.block(block),
            Expr::Block(syn::ExprBlock { label: Some(name), block, .. }) => {
                let tree =
                    self.within([Target::Block(label(&name.name))], |body| body.block(block));
                quote!(Expr::Labelled(&#tree))
            }
            Expr::If(choice) => {
                let condition = self.expression(&mut choice.cond);
                let then = self.block(&mut choice.then_branch);
                let otherwise = match &mut choice.else_branch {
                    Some((_, otherwise)) => self.expression(otherwise),
                    None => quote!(Expr::Tuple(&[])),
                };
                quote!(Expr::If(&#condition, &#then, &#otherwise))
            }
            Expr::Match(choice) => {
                let value = self.expression(&mut choice.expr);
                let arms = choice.arms.iter_mut().map(|arm| {
                    self.check_attributes(&arm.attrs);
                    self.within([], |body| {
                        let pattern = body.pattern(&arm.pat);
                        let guard = body.optional(arm.guard.as_mut().map(|(_, test)| &mut **test));
                        let result = body.expression(&mut arm.body);
                        quote!((#pattern, #guard, #result))
                    })
                });
                quote!(Expr::Match(&#value, &[#(#arms),*]))
            }
            Expr::Loop(repeat) => {
                let round = self.round(repeat.label.as_ref(), &mut repeat.body, |_| ()).1;
                quote!(Expr::Loop(&#round))
            }
            Expr::While(repeat) => {
                let (condition, round) =
                    self.round(repeat.label.as_ref(), &mut repeat.body, |body| {
                        body.expression(&mut repeat.cond)
                    });
                quote!(Expr::Loop(&Expr::If(&#condition, &#round, &Expr::Exit(1, None))))
            }
            Expr::ForLoop(each) => {
                let unroll = each.attrs.extract_if(.., |a| a.path().is_ident("unroll")).count() > 0;
                let items = self.expression(&mut each.expr);
                let (pattern, round) =
                    self.round(each.label.as_ref(), &mut each.body, |body| body.pattern(&each.pat));
                quote!(Expr::For { pattern: #pattern, items: &#items, round: &#round, unroll: #unroll })
            }
            Expr::Return(exit) => self.exit(exit.expr.as_deref_mut(), |to| *to == Target::Return),
            Expr::Break(exit) => {
                let name = exit.label.as_ref().map(label);
                self.exit(exit.expr.as_deref_mut(), |to| match to {
                    Target::Break(other) => name.is_none() || name == *other,
                    Target::Block(other) => name.as_ref() == Some(other),
                    _ => false,
                })
            }
            Expr::Continue(exit) => {
                let name = exit.label.as_ref().map(label);
                self.exit(
                    None,
                    |to| matches!(to, Target::Continue(other) if name.is_none() || name == *other),
                )
            }
            _ => self.refuse(expr, advice(expr)),
        }
    }

    /// The trees of a loop's head and body.
    fn round<T>(
        &mut self,
        name: Option<&Label>,
        block: &mut Block,
        head: impl FnOnce(&mut Self) -> T,
    ) -> (T, TokenStream) {
        let name = name.map(|name| label(&name.name));
        let targets = [Target::Break(name.clone()), Target::Continue(name)];
        self.within(targets, |body| (head(body), body.block(block)))
    }

    fn exit(&mut self, value: Option<&mut Expr>, is_it: impl Fn(&Target) -> bool) -> TokenStream {
        // rustc reports an exit that has no target.
        let passed = self.targets.iter().rev().position(is_it).unwrap_or(0);
        let value = self.optional(value);
        quote!(Expr::Exit(#passed, #value))
    }
}

/// The token whose line an expression's own work is given, if it does any.
fn landmark(expr: &Expr) -> Option<Span> {
    Some(match expr {
        Expr::Assign(assign) => assign.eq_token.span,
        Expr::Binary(binary) => binary.op.span(),
        Expr::Call(call) => call.paren_token.span.open(),
        Expr::Cast(cast) => cast.as_token.span,
        Expr::ForLoop(each) => each.for_token.span,
        Expr::If(choice) => choice.if_token.span,
        Expr::Index(index) => index.bracket_token.span.open(),
        Expr::Loop(repeat) => repeat.loop_token.span,
        Expr::Macro(call) => call.mac.bang_token.span,
        Expr::Match(choice) => choice.match_token.span,
        Expr::MethodCall(call) => call.method.span(),
        Expr::Unary(unary) => unary.op.span(),
        Expr::While(repeat) => repeat.while_token.span,
        _ => return None,
    })
}

/// The attributes of an expression that can be a statement.
fn attributes(expr: &Expr) -> &[syn::Attribute] {
    macro_rules! of {
        ($($kind:ident)*) => {
            match expr {
                $(Expr::$kind(inner) => &inner.attrs,)*
                _ => &[],
            }
        };
    }
    of!(Assign Binary Block Break Call Continue ForLoop If Index Loop Macro Match MethodCall Path
        Return Unary While)
}

/// A `..` among the places of an assignment.
fn rest(places: &Expr) -> Option<&Expr> {
    match places {
        Expr::Range(_) => Some(places),
        Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
            rest(expr)
        }
        Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
            elems.iter().find_map(rest)
        }
        _ => None,
    }
}

/// A cast gives its type to a literal through `!`, `-` and blocks, but would not through a probe.
fn pass_on_type(operand: &mut Expr, ty: &syn::Type) {
    match operand {
        Expr::Paren(syn::ExprParen { expr, .. })
        | Expr::Group(syn::ExprGroup { expr, .. })
        | Expr::Unary(syn::ExprUnary { op: UnOp::Not(_) | UnOp::Neg(_), expr, .. }) => {
            pass_on_type(expr, ty)
        }
        Expr::Block(syn::ExprBlock { block, .. }) => {
            if let Some(syn::Stmt::Expr(last, None)) = block.stmts.last_mut() {
                pass_on_type(last, ty);
            }
        }
        Expr::Lit(syn::ExprLit { lit: Lit::Int(digits), .. })
            if digits.suffix().is_empty() && ty.to_token_stream().to_string() != "f32" =>
        {
            *operand = syn::parse_quote_spanned!(digits.span()=> (#digits as #ty));
        }
        _ => {}
    }
}

/// A number as the source spells it. Its sign and a cast are part of it, since they choose its type.
fn literal(expr: &Expr) -> Option<TokenStream> {
    match expr {
        Expr::Cast(cast) if !has_own_type(&cast.expr) => number(&cast.expr, false),
        Expr::Lit(_) | Expr::Unary(_) => number(expr, false),
        _ => None,
    }
}

fn has_own_type(expr: &Expr) -> bool {
    match expr {
        Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Unary(syn::ExprUnary { expr, .. }) => {
            has_own_type(expr)
        }
        Expr::Lit(literal) => !literal.lit.suffix().is_empty(),
        _ => false,
    }
}

fn number(expr: &Expr, negative: bool) -> Option<TokenStream> {
    match expr {
        Expr::Paren(inner) => number(&inner.expr, negative),
        Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr, .. }) => number(expr, !negative),
        Expr::Lit(syn::ExprLit { lit: Lit::Int(digits), .. }) => {
            let value = digits.base10_parse::<i128>().ok()?;
            let value = if negative { -value } else { value };
            Some(quote!(__aie::Number::Integer(#value)))
        }
        Expr::Lit(syn::ExprLit { lit: Lit::Float(digits), .. }) => {
            let bits = digits.base10_parse::<f32>().ok()?.to_bits() ^ u32::from(negative) << 31;
            let whole = digits.base10_parse::<f64>().ok()? as i128;
            let whole = if negative { -whole } else { whole }.into_token_stream();
            Some(quote!(__aie::Number::Float { bits: #bits, whole: #whole }))
        }
        _ => None,
    }
}

/// Whether it assigns, and its name.
fn operator(op: BinOp) -> (bool, &'static str) {
    let text = op.to_token_stream().to_string();
    let is_update = text.ends_with('=') && !["==", "!=", "<=", ">="].contains(&text.as_str());
    let name = match if is_update { &text[..text.len() - 1] } else { &text } {
        "+" => "Add",
        "-" => "Sub",
        "*" => "Mul",
        "/" => "Div",
        "%" => "Rem",
        "&" => "BitAnd",
        "|" => "BitOr",
        "^" => "BitXor",
        "<<" => "Shl",
        ">>" => "Shr",
        "&&" => "And",
        "||" => "Or",
        "==" => "Eq",
        "!=" => "Ne",
        "<" => "Lt",
        "<=" => "Le",
        ">" => "Gt",
        _ => "Ge",
    };
    (is_update, name)
}

fn advice(expr: &Expr) -> &'static str {
    match expr {
        Expr::Lit(_) => "a kernel has no text; write numbers, such as `b'a'`",
        Expr::Struct(_) | Expr::Field(_) => {
            "a kernel has no structs; write a tuple, an array or separate variables"
        }
        Expr::Let(_) => "a kernel has no `Option` or `Result`; write a plain condition",
        Expr::Try(_) => "a kernel returns no errors; write `assert!`, which fails the job",
        Expr::Unsafe(_) | Expr::RawAddr(_) => "a kernel has no `unsafe`; write a checked index",
        _ => "a kernel cannot do this; write it with numbers, vectors, arrays and loops",
    }
}
