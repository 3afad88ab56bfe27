//! No cycle among a crate's top-level modules.
//!
//! It reads tokens, so paths in macros count and those in comments do not. Test code is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The source folders that are kept free of cycles.
const CRATES: &[&str] = &["hal/src", "aie-runtime/src"];
/// Everything may use it, and it may name everything.
const EXEMPT: &str = "error";

/// Each top-level module, and the others that it names.
type Graph = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
struct Crate {
    /// Each top-level module, and the names of the crate root that it uses.
    uses: Graph,
    /// Each name that the root imports, and the first segment of its path.
    imports: BTreeMap<String, String>,
}

impl Crate {
    fn read_file(&mut self, source: &Path, module: &[String]) {
        let stem = source.join(if module.is_empty() { "lib".into() } else { module.join("/") });
        let text = std::fs::read_to_string(stem.with_extension("rs"))
            .or_else(|_| std::fs::read_to_string(stem.join("mod.rs")))
            .unwrap_or_else(|error| panic!("{}: {error}", stem.display()));
        self.read(source, module, text.parse().unwrap());
    }

    fn read(&mut self, source: &Path, module: &[String], tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let (mut rest, mut is_test) = (&tokens[..], false);
        while let [first, after @ ..] = rest {
            let here = std::mem::replace(&mut rest, after);
            match (first, after) {
                (TokenTree::Group(group), _) if group.delimiter() == Delimiter::Bracket => {
                    let text = group.stream().to_string().replace(' ', "");
                    is_test |= text == "cfg(test)" || text.starts_with("cfg(all(test,");
                    self.read(source, module, group.stream());
                }
                (TokenTree::Group(group), _) if is_test => {
                    is_test = group.delimiter() != Delimiter::Brace;
                }
                _ if is_test => is_test = !is(first, ";") && !is(first, ","),
                (TokenTree::Group(group), _) => self.read(source, module, group.stream()),
                (_, [TokenTree::Ident(name), body, after @ ..]) if is(first, "mod") => {
                    let inner = [module, &[name.to_string()]].concat();
                    self.uses.entry(inner[0].clone()).or_default();
                    match body {
                        TokenTree::Group(body) => self.read(source, &inner, body.stream()),
                        _ => self.read_file(source, &inner),
                    }
                    rest = after;
                }
                _ if module.is_empty() && is(first, "use") => {
                    for (path, name) in paths(&mut rest) {
                        let origin = path.into_iter().find(|it| it != "crate" && it != "self");
                        self.imports.insert(name, origin.unwrap());
                    }
                }
                _ if !module.is_empty() && (is(first, "crate") || is(first, "super")) => {
                    rest = here;
                    for (path, _) in paths(&mut rest) {
                        let up = path.iter().take_while(|it| *it == "super").count();
                        if path[0] == "crate" || up == module.len() {
                            let name = path.get(up.max(1)).cloned();
                            self.uses.get_mut(&module[0]).unwrap().extend(name);
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// Takes a path or a `use` tree from `tokens`: each path in it, and the name that it binds.
fn paths(tokens: &mut &[TokenTree]) -> Vec<(Vec<String>, String)> {
    let Some((first, after)) = tokens.split_first() else { return Vec::new() };
    let name = match first {
        TokenTree::Group(group) => {
            *tokens = after;
            let inner: Vec<_> = group.stream().into_iter().collect();
            return inner.split(|it| is(it, ",")).flat_map(|mut it| paths(&mut it)).collect();
        }
        _ => first.to_string(),
    };
    *tokens = after;
    match after {
        [a, b, after @ ..] if is(a, ":") && is(b, ":") => {
            *tokens = after;
            let below = |(path, bound)| ([vec![name.clone()], path].concat(), bound);
            paths(tokens).into_iter().map(below).collect()
        }
        [keyword, alias, ..] if is(keyword, "as") => vec![(vec![name], alias.to_string())],
        _ => vec![(vec![name.clone()], name)],
    }
}

fn graph(source: &Path) -> Graph {
    let mut read = Crate::default();
    read.read_file(source, &[]);
    let Crate { uses, imports } = read;
    let hides_names = imports.get("*").is_some_and(|origin| uses.contains_key(origin));
    assert!(!hides_names, "a glob at the crate root hides where its names come from");
    let origins = |name: &String| match name.as_str() {
        "*" => uses.keys().cloned().collect(),
        _ if uses.contains_key(name) => vec![name.clone()],
        _ => Vec::from_iter(imports.get(name).cloned()),
    };
    let edges = |(module, names): (&String, &BTreeSet<String>)| {
        let counts = |to: &String| uses.contains_key(to) && to != module && to != EXEMPT;
        (module.clone(), names.iter().flat_map(origins).filter(counts).collect())
    };
    uses.iter().map(edges).collect()
}

/// One of the cycles, as `a -> b -> a`.
fn cycle(source: &Path) -> Option<String> {
    let mut graph = graph(source);
    assert!(graph.len() > 1, "no modules were found in {}", source.display());
    while let Some(leaf) = graph.iter().find(|it| it.1.is_empty()).map(|it| it.0.clone()) {
        graph.remove(&leaf);
        graph.values_mut().for_each(|edges| _ = edges.remove(&leaf));
    }
    // Every module that is left names another, so a walk comes round.
    let mut walk = vec![graph.keys().next()?.as_str()];
    loop {
        let next = graph[*walk.last()?].first()?.as_str();
        let earlier = walk.iter().position(|&module| module == next);
        walk.push(next);
        if let Some(start) = earlier {
            return Some(walk[start..].join(" -> "));
        }
    }
}

#[test]
fn the_crates_have_none() {
    for source in CRATES {
        let found = cycle(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(source));
        assert_eq!(found, None, "in {source}");
    }
}

#[test]
fn a_cycle_is_found_however_it_is_spelled() {
    let with = |inner: &str| {
        let source = tempfile::tempdir().unwrap();
        std::fs::create_dir(source.path().join("b")).unwrap();
        let root = "mod a; mod b; mod error; pub use a::{Device, x::Y as Z}; pub use error::Error;";
        for (file, text) in [
            ("lib.rs", root),
            ("a.rs", "use super::b::B;"),
            ("error.rs", "use crate::Device;"),
            ("b/mod.rs", "mod inner;"),
            ("b/inner.rs", inner),
        ] {
            std::fs::write(source.path().join(file), text).unwrap();
        }
        cycle(source.path())
    };
    for inner in [
        "use crate::a::Device;",
        "use crate::{Error, Device};",
        "use crate::{Z as Other};",
        "use crate::*;",
        "use super::super::a;",
        "mod deep { use super::super::super::{a::{self}}; }",
        "pub(crate) fn f() { m!($crate::Device::new()) }",
        "#[cfg(test)] fn t() {} use crate::a;",
    ] {
        assert_eq!(with(inner).as_deref(), Some("a -> b -> a"), "{inner}");
    }
    for inner in [
        "use crate::Error;",
        "use super::{a, Device};",
        "/// [`crate::Device`]\npub(crate) struct S; // crate::a",
        "#[cfg(test)] mod tests { use crate::Device; }",
    ] {
        assert_eq!(with(inner), None, "{inner}");
    }
}
