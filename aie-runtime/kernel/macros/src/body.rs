//! What is known while a body is translated, and its blocks and statements.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Block, Error, Expr, Item, Lifetime, Stmt};

/// Each method that translates an expression returns its tree, and turns it into its shadow.
#[derive(Default)]
pub(crate) struct Body {
    pub(crate) errors: Vec<Error>,
    pub(crate) probes: Vec<Ident>,
    /// Expressions for what only rustc knows. The tree refers to them by number.
    pub(crate) facts: Vec<TokenStream>,
    pub(crate) helpers: Vec<Helper>,
    /// The first call of each method.
    pub(crate) methods: Vec<Ident>,
    /// How many variables there are.
    pub(crate) locals: usize,
    /// The variables in scope, oldest first.
    pub(crate) scope: Vec<(Ident, usize)>,
    /// Where `break`, `continue` and `return` can go, outermost first.
    pub(crate) targets: Vec<Target>,
    /// The line that the tree has last stated.
    pub(crate) line: u32,
}

/// A called function's type, under a name of our own.
pub(crate) struct Helper {
    pub(crate) import: TokenStream,
    /// What that name means if the function has no such type.
    pub(crate) stand_in: TokenStream,
}

#[derive(PartialEq)]
pub(crate) enum Target {
    Return,
    Block(String),
    Break(Option<String>),
    Continue(Option<String>),
}

pub(crate) fn line(span: Span) -> u32 {
    span.unwrap().line() as u32
}

pub(crate) fn label(lifetime: &Lifetime) -> String {
    lifetime.ident.to_string()
}

/// The tokens without `#[unroll]`, which rustc does not know.
pub(crate) fn without_markers(tokens: TokenStream) -> TokenStream {
    let mut kept = Vec::new();
    for token in tokens {
        let TokenTree::Group(group) = token else {
            kept.push(token);
            continue;
        };
        if matches!(kept.last(), Some(TokenTree::Punct(mark)) if mark.as_char() == '#')
            && group.delimiter() == Delimiter::Bracket
            && group.stream().to_string() == "unroll"
        {
            kept.pop();
        } else {
            let mut inner = Group::new(group.delimiter(), without_markers(group.stream()));
            inner.set_span(group.span());
            kept.push(inner.into());
        }
    }
    kept.into_iter().collect()
}

impl Body {
    pub(crate) fn refuse(&mut self, what: &dyn ToTokens, advice: &str) -> TokenStream {
        self.errors.push(Error::new_spanned(what, advice));
        TokenStream::new()
    }

    pub(crate) fn fact(&mut self, fact: TokenStream) -> usize {
        self.facts.push(fact);
        self.facts.len() - 1
    }

    /// Has rustc evaluate a constant expression.
    pub(crate) fn constant(&mut self, expr: &dyn ToTokens) -> usize {
        self.fact(quote_spanned!(expr.span()=> __aie::constant(&#expr)))
    }

    /// A new probe, and the fact that its method `report` gives.
    pub(crate) fn probe(&mut self, span: Span, report: &str) -> (Ident, usize) {
        let probe = format_ident!("__probe{}", self.probes.len(), span = span);
        self.probes.push(probe.clone());
        let report = Ident::new(report, span);
        let fact = self.fact(quote_spanned!(span=> __aie::#report(#probe)));
        (probe, fact)
    }

    /// Passes `expr` through the probe's method `through`, and gives the fact of its type.
    pub(crate) fn probed(&mut self, expr: &mut Expr, through: &str) -> usize {
        let span = expr.span();
        let ((probe, fact), through) = (self.probe(span, "layout"), Ident::new(through, span));
        *expr = Expr::Verbatim(quote_spanned!(span=> #probe.#through(#expr)));
        fact
    }

    /// The same for any type, with a fact that tells whether it is `usize` or `isize`.
    pub(crate) fn sized(&mut self, expr: &mut Expr, tree: &TokenStream) -> TokenStream {
        let span = expr.span();
        let (probe, fact) = self.probe(span, "size");
        *expr = Expr::Verbatim(quote_spanned!(span=> #probe.value(#expr)));
        quote!(Expr::Size(#fact, &#tree))
    }

    /// Takes out the constants and imports, which the facts need as well as the shadow.
    pub(crate) fn take_items(&mut self, block: &mut Block) -> Vec<Stmt> {
        let is_allowed = |statement: &mut Stmt| {
            use Item::{Const, Static, Type, Use};
            matches!(statement, Stmt::Item(Const(_) | Static(_) | Type(_) | Use(_)))
        };
        block.stmts.extract_if(.., is_allowed).collect()
    }

    pub(crate) fn function(&mut self, block: &mut Block) -> TokenStream {
        self.within([Target::Return], |body| body.block(block))
    }

    pub(crate) fn within<const N: usize, T>(
        &mut self,
        targets: [Target; N],
        translate: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (outer, variables) = (self.targets.len(), self.scope.len());
        self.targets.extend(targets);
        let tree = translate(self);
        self.targets.truncate(outer);
        self.scope.truncate(variables);
        tree
    }

    /// States the line of `span` around a tree, unless it is stated already.
    pub(crate) fn at(
        &mut self,
        span: Span,
        translate: impl FnOnce(&mut Self) -> TokenStream,
    ) -> TokenStream {
        let line = line(span);
        let outer = std::mem::replace(&mut self.line, line);
        let tree = translate(self);
        self.line = outer;
        if line == outer { tree } else { quote!(Expr::At(#line, &#tree)) }
    }

    pub(crate) fn block(&mut self, block: &mut Block) -> TokenStream {
        let has_value = match block.stmts.last() {
            Some(Stmt::Expr(_, semicolon)) => semicolon.is_none(),
            _ => false,
        };
        let mut trees: Vec<_> = self.within([], |body| {
            block.stmts.iter_mut().map(|statement| body.statement(statement)).collect()
        });
        if !has_value {
            trees.push(quote!(Expr::Tuple(&[])));
        }
        quote!(Expr::Block(&[#(#trees),*]))
    }

    fn statement(&mut self, statement: &mut Stmt) -> TokenStream {
        match statement {
            Stmt::Expr(expr, _) => self.expression(expr),
            Stmt::Macro(call) => {
                let (attrs, mac) = (call.attrs.clone(), call.mac.clone());
                let mut expr = Expr::Macro(syn::ExprMacro { attrs, mac });
                let tree = self.expression(&mut expr);
                *statement = Stmt::Expr(expr, call.semi_token.or(Some(Default::default())));
                tree
            }
            Stmt::Local(local) => self.at(local.let_token.span, |body| {
                body.check_attributes(&local.attrs);
                if let Some((word, _)) = local.init.as_ref().and_then(|init| init.diverge.as_ref())
                {
                    return body.refuse(word, "a kernel has no `let ... else`; write `if`");
                }
                let value = body.optional(local.init.as_mut().map(|init| &mut *init.expr));
                let pattern = body.pattern(&local.pat);
                quote!(Expr::Let(#pattern, #value))
            }),
            Stmt::Item(Item::Fn(inner)) => {
                self.refuse(&inner.sig, "write this function outside the kernel, with `#[kernel]`")
            }
            Stmt::Item(item) => self.refuse(item, "write this item outside the kernel"),
        }
    }

    /// The tree would keep what `#[cfg]` takes from the function.
    pub(crate) fn check_attributes(&mut self, attributes: &[Attribute]) {
        if let Some(cfg) = attributes.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            self.refuse(cfg, "a kernel has no `#[cfg]` inside; write `if` on a constant");
        }
    }
}
