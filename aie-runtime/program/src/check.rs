//! The hazards in a program's machine code.

use std::collections::{HashMap, HashSet};
use std::fmt;

use aie_hal::TileId;
use aie_isa::check::{self, Finding, Level, Report, Rule};
use aie_isa::{Generation, Object};
use serde_json::json;

use super::config::Config;
use super::disassemble::generation_of;
use super::image::Content;
use super::{Image, Program, ProgramError, Result, printable};

/// No core has more program memory.
const MAX_CODE_BYTES: u32 = 16 << 10;

/// A place where machine code breaks a rule of the core's pipeline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hazard {
    /// The core, if the code has been placed on one.
    pub tile: Option<TileId>,
    /// If not, the object and its section.
    pub section: Option<String>,
    /// The bundle's address, in program memory or in the section.
    pub address: u32,
    /// The rule.
    pub rule: Rule,
    /// What is wrong, with the operations and the figures.
    pub text: String,
}

/// What [`Program::check`] found, and how much it saw.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hazards {
    /// Core by core, in the order of their addresses.
    pub findings: Vec<Hazard>,
    /// How many bundles the code can reach.
    pub bundles: usize,
    /// How many of those have no known encoding, and so could not be checked.
    pub unknown: usize,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.tile, &self.section) {
            (Some(tile), _) => write!(f, "tile {tile}"),
            (None, section) => f.write_str(section.as_deref().unwrap_or_default()),
        }?;
        write!(f, " at {:#x}: {}: {}", self.address, self.rule, self.text)
    }
}

impl Hazards {
    /// One JSON object, which `docs/command.md` describes.
    pub fn to_json(&self) -> String {
        let findings = self.findings.iter().map(|it| {
            json!({
                "tile": it.tile.map(|tile| [tile.col.0, tile.row.0]), "section": it.section,
                "address": it.address, "rule": it.rule.to_string(), "text": it.text,
            })
        });
        let findings: Vec<_> = findings.collect();
        json!({ "findings": findings, "bundles": self.bundles, "unknown": self.unknown })
            .to_string()
    }

    fn add(&mut self, tile: Option<TileId>, section: Option<&str>, report: &Report) {
        self.bundles += report.bundles.len();
        self.unknown += report.unknown;
        self.findings.extend(report.findings.iter().map(|finding| Hazard {
            tile,
            section: section.map(String::from),
            address: finding.address,
            rule: finding.rule,
            text: finding.text.clone(),
        }));
    }

    fn add_cores(&mut self, image: &Image, level: Level) {
        let (cores, mut reports) = (image.code(), HashMap::new());
        for (tile, code) in &cores {
            let report = reports
                .entry(code)
                .or_insert_with(|| check::check(generation_of(image, code), code, level));
            self.add(Some(*tile), None, report);
        }
    }

    fn add_object(&mut self, name: &str, object: &Object, level: Level) -> Result<()> {
        let name = printable(name.as_bytes());
        let generation = object.likely_generation();
        if let Some((section, _)) =
            object.listings(generation).iter().find(|(it, _)| it.size > MAX_CODE_BYTES)
        {
            let cause =
                format!("its {} bytes of code do not fit a core's {MAX_CODE_BYTES}", section.size);
            return Err(ProgramError::InvalidBinary {
                place: format!("{name} {}", printable(section.name.as_bytes())),
                cause,
            });
        }
        for (index, (section, report)) in object.check(generation, level).iter().enumerate() {
            // Chess gives all its sections one name, so each is numbered too.
            let place =
                format!("{name}, code section {index} `{}`", printable(section.name.as_bytes()));
            self.add(None, Some(&place), report);
        }
        Ok(())
    }
}

impl Config {
    /// Fails if a hardware loop is set up too late for a real core of `generation`.
    pub fn check_loops(&self, generation: Generation) -> Result<()> {
        let mut checked = HashSet::new();
        for (tile, code) in self.code() {
            if checked.contains(&code) {
                continue;
            }
            if let Some(Finding { address, rule, text, .. }) =
                check::short_loops(generation, &code).into_iter().next()
            {
                return Err(ProgramError::Hazard(Box::new(Hazard {
                    tile: Some(tile),
                    section: None,
                    address,
                    rule,
                    text,
                })));
            }
            checked.insert(code);
        }
        Ok(())
    }
}

impl Program {
    /// Looks for machine code that a core would run wrongly, in every core and object of the file.
    ///
    /// # Errors
    /// If the file holds no machine code.
    pub fn check(&self, level: Level) -> Result<Hazards> {
        let (mut hazards, mut has_objects) = (Hazards::default(), false);
        for image in self.images() {
            hazards.add_cores(image, level);
            if let Content::Unlinked(modules, _) = &image.content {
                for module in modules {
                    hazards.add_object(module.name(), &module.0.object, level)?;
                }
            }
            for (name, object) in &image.objects {
                hazards.add_object(name, object, level)?;
                has_objects = true;
            }
        }
        if hazards.bundles == 0 && !has_objects {
            let (place, cause) = (self.found.part.kind.into(), "it holds no machine code".into());
            return Err(ProgramError::InvalidBinary { place, cause });
        }
        Ok(hazards)
    }
}
