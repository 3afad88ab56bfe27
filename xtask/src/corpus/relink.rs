//! Our linker gives what the vendor's gave, and links every function of every object.

use std::path::Path;

use aie_isa::Object;
use aie_isa::check::Level;
use aie_isa::link::{Input, Script, Selection};
use aie_isa::object::{Binding, Origin, SectionKind, Symbol, SymbolKind};
use anyhow::{Context, Result, ensure};

use super::{Tally, entries};

/// Each design that has its `linked.elf`, and the files that went into that.
const LINKED: [(&str, [&str; 2]); 3] = [
    ("link_scale", ["input.o", "kernel.o"]),
    ("link_reduce_add", ["input.o", "kernel.o"]),
    ("link_exp", ["input.o", "kernels.a"]),
];

pub(super) fn check(corpus: &Path, tally: &mut Tally) -> Result<()> {
    for (name, files) in LINKED.iter().filter(|(name, _)| corpus.join(name).is_dir()) {
        tally
            .check(&format!("link {name} as the vendor did"), || relink(&corpus.join(name), files));
    }
    for folder in entries(corpus)?.iter().filter(|folder| folder.join("kernel.o").is_file()) {
        let name = folder.file_name().unwrap_or_default().display().to_string();
        let name = format!("link each function of {}", name.escape_debug());
        tally.check(&name, || link_each(&folder.join("kernel.o")));
    }
    Ok(())
}

fn read(file: &Path) -> Result<Vec<(String, Object)>> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(match Object::recognise(&bytes) {
        true => vec![(file.display().to_string(), Object::from_elf(&bytes)?)],
        false => Object::read_archive(&bytes)?,
    })
}

fn exports(object: &Object) -> impl Iterator<Item = &Symbol> {
    let is_export = |it: &&Symbol| it.binding != Binding::Local && it.origin != Origin::Import;
    object.symbols().iter().filter(is_export)
}

fn functions(object: &Object) -> impl Iterator<Item = &Symbol> {
    exports(object).filter(|symbol| symbol.kind == SymbolKind::Function)
}

/// The bytes that `object` loads where `symbol` lies.
fn contents<'o>(object: &'o Object, symbol: &Symbol) -> Option<&'o [u8]> {
    let is_code = symbol.kind == SymbolKind::Function;
    let mut sections =
        object.sections().iter().filter(|it| (it.kind == SectionKind::Code) == is_code);
    sections.find_map(|section| {
        let start = symbol.address.checked_sub(section.address)? as usize;
        section.bytes.get(start..start + symbol.size as usize)
    })
}

fn relink(folder: &Path, files: &[&str]) -> Result<String> {
    let theirs = Object::from_elf(&std::fs::read(folder.join("linked.elf"))?)?;
    let objects =
        files.iter().map(|file| read(&folder.join(file))).collect::<Result<Vec<_>>>()?.concat();
    let inputs = Vec::from_iter(objects.iter().map(|(name, object)| Input::object(name, object)));
    let mut script = Script::default();
    script.symbols.extend(exports(&theirs).map(|it| (it.name.clone(), it.address)));
    let defined = objects.iter().flat_map(|(_, object)| functions(object));
    let mut compared = std::collections::BTreeMap::new();
    for entry in defined.filter(|it| script.symbols.contains_key(&it.name)) {
        let ours =
            Selection::new(theirs.likely_generation(), &inputs, &entry.name)?.place(&script)?;
        ensure!(ours.sections().iter().all(|it| it.relocations.is_empty()), "an import is left");
        for symbol in exports(&ours).filter(|symbol| symbol.size != 0) {
            let bytes = contents(&ours, symbol).context("a symbol has no bytes")?;
            ensure!(
                Some(symbol.address) == theirs.address_of(&symbol.name),
                "`{}` has moved",
                symbol.name
            );
            ensure!(Some(bytes) == contents(&theirs, symbol), "`{}` differs", symbol.name);
            compared.insert(symbol.name.clone(), bytes.len());
        }
    }
    ensure!(compared.contains_key("core_0_2"), "the core's own function was not linked");
    let bytes: usize = compared.values().sum();
    Ok(format!("{} functions and tables, {bytes} bytes, are the same", compared.len()))
}

/// Every function gets a stack size, and passes the hazard checks once its jumps are filled in.
fn link_each(file: &Path) -> Result<String> {
    let objects = read(file)?;
    let (name, object) = objects.first().context("it holds no object")?;
    let (inputs, generation) = ([Input::object(name, object)], object.likely_generation());
    let mut script = Script::default();
    script.data = generation.data_space().start;
    let (mut count, mut deepest) = (0, 0);
    for function in functions(object) {
        let selection = Selection::new(generation, &inputs, &function.name)?;
        // Start-up code sets the stack pointer, and is no function.
        if !selection.imports().contains_key("_sp_start_value_DM_stack") {
            deepest = deepest.max(selection.stack_bytes()?);
        }
        let linked = selection.place(&script)?;
        let reports = linked.check(generation, Level::Observed);
        let finding = reports.into_iter().flat_map(|(_, report)| report.findings).next();
        ensure!(finding.is_none(), "`{}`: {finding:?}", function.name);
        count += 1;
    }
    ensure!(count != 0, "it has no function");
    Ok(format!("{count} functions, with at most {deepest} bytes of stack"))
}
