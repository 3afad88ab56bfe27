//! The signature, and the items that the attribute writes.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Error, FnArg, GenericParam, ItemFn, Pat, PatType, ReturnType, Signature, Type, TypeParamBound,
    WherePredicate, parse_quote,
};

use crate::body::{Body, line, without_markers};

pub(crate) fn expand(home: &TokenStream, options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut function) = syn::parse2::<ItemFn>(item.clone()) else {
        let error = Error::new(item.span(), "write `#[kernel]` on a function");
        return [error.into_compile_error(), item].into_iter().collect();
    };
    let mut body = Body::default();
    if !options.is_empty() {
        body.refuse(&options, "`#[kernel]` takes no options");
    }
    check_signature(&function.sig, &mut body);

    let mut shadow = function.block.clone();
    let (mut parameters, mut arguments, mut types) = (Vec::new(), Vec::new(), Vec::new());
    for input in &mut function.sig.inputs {
        if let FnArg::Typed(input) = input {
            parameters.push(parameter(input, &mut body));
            let (pattern, ty) = (&input.pat, nameable(&input.ty));
            arguments.push(quote!(let #pattern: #ty = __aie::never();));
            types.push(input.ty.clone());
        }
    }
    let items = body.take_items(&mut shadow);
    let tree = body.function(&mut shadow);
    let native = without_markers(function.to_token_stream());

    let Signature { ident: name, generics, output, .. } = &function.sig;
    let (visibility, at) = (&function.vis, line(name.span()));
    let (bounds, _, clause) = generics.split_for_impl();
    let (mut declared, mut named, mut phantoms) = (Vec::new(), Vec::new(), Vec::new());
    for parameter in &generics.params {
        match parameter {
            GenericParam::Lifetime(_) => {}
            GenericParam::Type(syn::TypeParam { ident, .. }) => {
                declared.push(quote!(#ident));
                named.push(ident);
                phantoms.push(ident);
            }
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) => {
                declared.push(quote!(const #ident: #ty));
                named.push(ident);
            }
        }
    }
    let Body { errors, probes, facts, helpers, methods, locals, .. } = body;
    let clashes = crate::clash::check(home, &methods);
    let stand_ins = helpers.iter().map(|helper| &helper.stand_in);
    let imports = helpers.iter().map(|helper| &helper.import);
    let result = match output {
        ReturnType::Default => quote!(-> ()),
        typed => quote!(#typed),
    };
    // After an error the type remains, so that its users do not add errors of their own.
    let description = if !errors.is_empty() {
        quote!(__aie::never())
    } else {
        quote! {
            let (tree, parameters) = {
                static TREE: __aie::Expr = { use __aie::{Expr, Operator}; #tree };
                (&TREE, ::std::vec![#(#parameters),*])
            };
            #(#stand_ins)*
            let facts = {
                use __aie::Scalar as _;
                #(#items)*
                #(#imports)*
                #clashes
                #(let #probes = __aie::Probe::new();)*
                let _ = || #result { #(#arguments)* #shadow };
                ::std::vec![#(#facts),*]
            };
            __aie::Definition {
                name: stringify!(#name), file: file!(), line: #at, locals: #locals,
                parameters, tree, facts,
            }
        }
    };
    let errors = errors.into_iter().map(Error::into_compile_error);
    quote! {
        #(#errors)*
        #[allow(dead_code, clippy::needless_range_loop, clippy::too_many_arguments)]
        #native

        #[doc(hidden)]
        #[allow(non_camel_case_types, missing_debug_implementations, dead_code)]
        #visibility struct #name<#(#declared),*> {
            _types: ::core::marker::PhantomData<fn(#(#phantoms),*)>,
        }

        #[allow(warnings, overflowing_literals, clippy::all, clippy::pedantic)]
        const _: () = {
            use #home::syntax as __aie;

            impl #bounds #name<#(#named),*> #clause {
                pub fn __call(_: __aie::Probe<Self>, #(_: #types),*) #output {
                    __aie::never()
                }
            }

            impl #bounds #home::Kernel for #name<#(#named),*> #clause {
                fn definition() -> __aie::Definition {
                    #description
                }
            }
        };
    }
}

fn check_signature(signature: &Signature, body: &mut Body) {
    if let Some(word) = &signature.asyncness {
        body.refuse(word, "a kernel cannot be `async`; the graph does its waiting");
    }
    if let Some(word) = &signature.unsafety {
        body.refuse(word, "a kernel cannot be `unsafe`; write it with checked indices");
    }
    if let Some(receiver) = signature.receiver() {
        body.refuse(receiver, "a kernel cannot be a method; write a free function");
    }
    let generics = &signature.generics;
    let clauses = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let clauses = clauses.filter_map(|predicate| match predicate {
        WherePredicate::Type(predicate) => Some(&predicate.bounds),
        _ => None,
    });
    for bound in generics.type_params().map(|ty| &ty.bounds).chain(clauses).flatten() {
        if is_closure(bound) {
            body.refuse(bound, "a kernel takes a closure as `impl Fn(..)`; write that instead");
        }
    }
    if let ReturnType::Type(_, ty) = &signature.output
        && let Type::ImplTrait(_) = **ty
    {
        body.refuse(ty, "a kernel cannot return `impl Trait`; return numbers, vectors or arrays");
    }
}

fn is_closure(bound: &TypeParamBound) -> bool {
    let TypeParamBound::Trait(bound) = bound else { return false };
    bound.path.segments.last().is_some_and(|last| last.ident == "Fn" || last.ident == "FnMut")
}

/// The type of a parameter as a `let` can spell it.
fn nameable(ty: &Type) -> Type {
    match ty {
        Type::ImplTrait(other) => match other.bounds.iter().find(|bound| is_closure(bound)) {
            Some(closure @ TypeParamBound::Trait(bound))
                if bound.path.segments.iter().any(|part| part.ident == "Fn") =>
            {
                parse_quote!(&dyn #closure)
            }
            Some(closure) => parse_quote!(&mut dyn #closure),
            None => ty.clone(),
        },
        ty => ty.clone(),
    }
}

/// Describes a parameter, and takes its `#[state]` away.
fn parameter(input: &mut PatType, body: &mut Body) -> TokenStream {
    let state = input.attrs.extract_if(.., |attribute| attribute.path().is_ident("state")).last();
    let (passing, ty) = match &*input.ty {
        Type::Reference(to) if to.mutability.is_none() => ("Input", to.elem.to_token_stream()),
        Type::Reference(to) if state.is_some() => ("State", to.elem.to_token_stream()),
        Type::Reference(to) => ("Output", to.elem.to_token_stream()),
        Type::ImplTrait(other) => {
            if !other.bounds.iter().any(is_closure) {
                body.refuse(other, "only `impl Fn(..)` is allowed here; write a type parameter");
            }
            ("Value", quote!(()))
        }
        ty => ("Value", ty.to_token_stream()),
    };
    if state.is_some() && passing != "State" {
        body.refuse(&input.ty, "a kernel changes its state; write `&mut` here");
    }
    let name = match &*input.pat {
        Pat::Ident(pattern) => pattern.ident.to_string(),
        other => other.to_token_stream().to_string(),
    };
    let (pattern, passing) = (body.pattern(&input.pat), format_ident!("{passing}"));
    let layout = quote_spanned!(ty.span()=> <#ty as __aie::Data>::layout());
    quote! {
        __aie::Parameter {
            name: #name, pattern: &#pattern, passing: __aie::Passing::#passing, layout: #layout,
        }
    }
}
