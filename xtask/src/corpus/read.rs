//! Every file of the corpus opens, describes itself and fits a chip.

use std::path::Path;

use aie_hal::tile::Description;
use aie_runtime::program::{Instructions, Program};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{Tally, entries, find};

/// The endings of logs and linker scripts.
const NOT_PROGRAMS: [&str; 3] = ["csv", "ld", "bcf"];

pub(super) fn check(corpus: &Path, tally: &mut Tally) -> Result<()> {
    for entry in entries(corpus)? {
        let files = if entry.is_dir() { entries(&entry)? } else { vec![entry] };
        for file in files {
            let name = file.strip_prefix(corpus)?.display().to_string();
            if file.extension().is_some_and(|ending| NOT_PROGRAMS.iter().any(|it| ending == *it)) {
                continue;
            }
            tally.check(&format!("read {}", name.escape_debug()), || check_file(&file));
        }
    }
    Ok(())
}

/// A file's bytes. One design has its stream only as the list of words in its Python host.
pub(super) fn contents(file: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(file)?;
    if file.extension().is_none_or(|extension| extension != "py") {
        return Ok(bytes);
    }
    let source = String::from_utf8(bytes)?;
    let words = source
        .lines()
        .filter_map(|line| line.trim().strip_suffix(','))
        .filter(|word| word.starts_with("0x"));
    Ok(words.collect::<Vec<_>>().join("\n").into_bytes())
}

/// The AIE2P table is the whole instruction set, so every bundle of such code must decode.
pub(super) fn decode_aie2p(corpus: &Path, tally: &mut Tally) -> Result<()> {
    for folder in entries(corpus)? {
        let name = folder.file_name().unwrap_or_default().display().to_string();
        if !name.starts_with("npu2_") && !name.starts_with("object_aie2p_") {
            continue;
        }
        tally.check(&format!("decode {}", name.escape_debug()), || {
            let mut files = ["design", "full", "kernel", "input"].into_iter();
            let file = files.find_map(|stem| find(&folder, stem).transpose());
            let listing = Program::open(file.context("it has no code")??)?.disassemble()?;
            ensure!(listing.contains("AIE2P"), "its code was taken for another generation's");
            if let Some(line) = listing.lines().find(|line| line.ends_with("(unknown)")) {
                bail!("a bundle does not decode: {}", line.trim());
            }
            Ok(format!("{} bundles", listing.lines().filter(|line| line.contains(":  ")).count()))
        });
    }
    Ok(())
}

fn describe(program: &Program) -> Result<Value> {
    Ok(serde_json::from_str(&program.inspect().to_json())?)
}

fn count(list: &Value) -> usize {
    list.as_array().map_or(0, Vec::len)
}

fn check_file(file: &Path) -> Result<String> {
    let bytes = contents(file)?;
    let program = Program::from_bytes(&bytes[..])?;
    ensure!(program.inspect().to_string().contains("image 0"), "the text shows no image");
    let description = describe(&program)?;
    let (format, image) =
        (description["container"]["kind"].as_str().unwrap_or_default(), &description["images"][0]);
    match image["kind"].as_str() {
        Some("stream") => {
            Instructions::from_bytes(bytes)?;
            ensure!(count(&image["operations"]) != 0, "no operation was decoded");
            Ok(format!("{format}, {} operations", count(&image["operations"])))
        }
        Some("dpu_sequence") => {
            ensure!(count(&image["operations"]) != 0, "no operation was decoded");
            Ok(format!("{format}, {} operations", count(&image["operations"])))
        }
        Some("objects") => match program.disassemble() {
            Ok(listing) => Ok(format!("{format}, {} lines of code", listing.lines().count())),
            Err(_) if file.ends_with("tables.o") => Ok(format!("{format}, only data")),
            Err(error) => Err(error.into()),
        },
        _ if file.file_stem().is_some_and(|stem| stem == "firmware") => {
            Ok(format!("not a design: {}", image["reason"]))
        }
        _ => Ok(format!("{format}, {}", check_design(&program)?)),
    }
}

fn check_design(program: &Program) -> Result<String> {
    let mut fitting =
        Description::ALL.iter().filter_map(|&chip| Some((chip, program.image_for(chip).ok()?)));
    let Some((chip, image)) = fitting.next() else {
        bail!("it fits no chip: {}", describe(program)?["images"][0]["reason"]);
    };
    if chip.generation().runs(Description::XCVC1902.generation()) {
        let saved = program.to_airbin()?;
        let reopened = Program::from_bytes(&saved[..])?;
        ensure!(reopened.to_airbin()? == saved, "saving it a second time gives another file");
        let kept = reopened.images()[0].code();
        ensure!(
            image.code().iter().all(|(_, code)| kept.iter().any(|(_, other)| other == code)),
            "saving it loses code"
        );
    }
    let chips: Vec<&str> =
        [chip].into_iter().chain(fitting.map(|(chip, _)| chip)).map(Description::name).collect();
    Ok(format!(
        "{} cores, {} ports, {} symbols, fits {}",
        image.code().len(),
        image.ports().len(),
        image.symbols().len(),
        chips.join(" and ")
    ))
}
