//! Code asks a generation or a chip a question, or matches on all of them. It never compares one,
//! since a comparison takes a new one for an old one without a word from the compiler.

use std::fs;
use std::path::Path;

use regex::Regex;

fn comparison() -> Regex {
    let named = r"(Some\()?(\w+::)*(Generation|Family|Description)::[A-Z]\w*";
    let value = r"\b(generation|isa|family|chip)(\(\))?";
    let patterns = [
        format!(r"[=!]=\s*{named}"),
        format!(r"{named}\)?\s*[=!]="),
        format!(r"{value}\s*[=!]=\s*[^\s\x22]"),
        format!(r"[=!]=\s*(Some\()?(\w+(\(\))?\.)*{value}\s*([^\s\w.(:]|$)"),
        r"matches!\([^;{]*?(Generation|Family)::".into(),
    ];
    Regex::new(&patterns.join("|")).unwrap()
}

/// The comparisons in the sources under `path`, tests aside, and the number of files read.
fn search(path: &Path, pattern: &Regex, found: &mut Vec<String>) -> usize {
    let name = path.file_name().unwrap().to_string_lossy();
    if name.starts_with('.') || ["target", "tests", "tests.rs"].contains(&&*name) {
        return 0;
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.map(|entry| search(&entry.unwrap().path(), pattern, found)).sum();
    }
    if !name.ends_with(".rs") {
        return 0;
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    // Unoptimised, the pattern is too slow to try on every line.
    let compares = |line: &str| ["==", "!=", "matches!"].iter().any(|mark| line.contains(mark));
    for (number, line) in (1..).zip(code.lines()) {
        if compares(line) && pattern.is_match(line) {
            found.push(format!("{}:{number}: {}", path.display(), line.trim()));
        }
    }
    1
}

#[test]
fn no_generation_or_chip_is_compared() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let (pattern, mut found) = (comparison(), Vec::new());
    for folder in ["aie-runtime", "boards", "examples", "hal", "xtask"] {
        assert!(search(&root.join(folder), &pattern, &mut found) > 0, "{folder} has no source");
    }
    assert!(found.is_empty(), "ask the target, or match on every variant:\n{}", found.join("\n"));
}

#[test]
fn the_search_tells_a_comparison_from_a_question() {
    let pattern = comparison();
    for code in [
        "if it != Some(Generation::Aie1) {",
        "if tile::Description::NPU1 == it {",
        "if module.generation != wanted {",
        "if wanted == self.chip.generation() {",
        "(it == self.chip).then_some(1)",
        "matches!(byte, Family::Npu1 | Family::Npu2)",
    ] {
        assert!(pattern.is_match(code), "{code}");
    }
    for code in ["if count == chip.columns() {", "if chip.generation().runs(other) {"] {
        assert!(!pattern.is_match(code), "{code}");
    }
}
