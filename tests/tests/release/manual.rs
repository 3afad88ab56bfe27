//! The manual's Rust code is compiled, its links lead somewhere, and it stays short.

use std::fs;
use std::path::Path;

/// The path from the top folder and the text of the README and of each page.
fn pages() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let names = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let paths = names.map(|name| format!("docs/{}", name.display())).chain(["README.md".into()]);
    let read = |path: String| (path.clone(), fs::read_to_string(root.join(path)).unwrap());
    paths.filter(|path| path.ends_with(".md")).map(read).collect()
}

#[test]
fn the_manual_has_at_most_20_pages_and_30_000_words() {
    let pages = pages();
    assert!(pages.iter().any(|(path, _)| path == "docs/concepts.md"));
    assert!(pages.len() <= 20, "{} pages", pages.len());
    let words: usize = pages.iter().map(|(_, text)| text.split_whitespace().count()).sum();
    assert!(words <= 30_000, "{words} words");
}

/// What is wrong with how a page's Rust code is tested.
fn faults(text: &str, is_registered: bool) -> Vec<&'static str> {
    let fences = text.lines().filter_map(|line| line.trim_start().strip_prefix("```"));
    let fault = |language: &str| match language {
        "" => Some("a block of code names no language"),
        _ if language.contains("ignore") => Some("code is marked `ignore`"),
        "rs" => Some("rustdoc passes over code that is marked `rs`"),
        _ if language.starts_with("rust") && !is_registered => {
            Some("it has Rust code, and is not in the `manual` module of tests/src/lib.rs")
        }
        _ => None,
    };
    fences.step_by(2).filter_map(fault).collect()
}

#[test]
fn every_page_with_rust_code_is_a_doctest() {
    let registered = include_str!("../../src/lib.rs");
    let check = |(path, text): &(String, String)| {
        let line = format!("#[doc = include_str!(\"../../{path}\")]");
        let is_registered = registered.lines().any(|it| it.trim() == line);
        faults(text, is_registered).first().map(|fault| format!("{path}: {fault}"))
    };
    assert_eq!(pages().iter().filter_map(check).collect::<Vec<_>>(), [""; 0]);

    assert!(faults("```rust\n```\n```sh\n```", true).is_empty());
    for (text, is_registered) in [("```rust\n```", false), ("```rust,ignore\n```", true)] {
        assert_eq!(faults(text, is_registered).len(), 1);
    }
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let anchor = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|&it| it.is_alphanumeric() || "-_".contains(it)).collect()
    };
    let mut broken = Vec::new();
    let changelog = ("CHANGELOG.md".into(), include_str!("../../../CHANGELOG.md").into());
    for (path, text) in pages().into_iter().chain([changelog]) {
        let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(&path);
        let prose = text.split("```").step_by(2);
        let links = prose.flat_map(|it| it.split("](").skip(1)).filter_map(|it| it.split_once(')'));
        for (link, _) in links.filter(|(link, _)| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !file.exists()
                || !(heading.is_empty() || fs::read_to_string(file).is_ok_and(has_heading))
            {
                broken.push(format!("{path}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
