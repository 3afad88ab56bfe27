//! The register ports and units that an operation holds, from each generation's `ports.txt`.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::Level;
use crate::Generation;
use crate::table::{Operation, Table, Value};

type Text = &'static str;

/// A port's name. One that each register file has is the file's name and then a suffix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resource(pub(crate) Text, pub(crate) Text);

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0, self.1)
    }
}

/// An operation's use of a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hold {
    pub(crate) resource: Resource,
    pub(crate) stages: RangeInclusive<i64>,
    /// Shared holds exclude only those that are not shared.
    pub(crate) is_shared: bool,
}

/// A hold as a line gives it.
struct Template {
    name: Text,
    /// `None` is the stage at which the line's operand is written.
    stages: Option<RangeInclusive<i64>>,
    is_shared: bool,
    /// Compiled code does without it.
    is_cautious: bool,
}

struct Line {
    slot: Text,
    families: Vec<Text>,
    /// An operand's name, and the register files for which the line applies.
    condition: Option<(Text, Vec<Text>)>,
    holds: Vec<Template>,
}

const SOURCES: [Text; 3] = [
    include_str!("../../tables/aie1/ports.txt"),
    include_str!("../../tables/aie2/ports.txt"),
    include_str!("../../tables/aie2p/ports.txt"),
];

fn lines_of(generation: Generation) -> &'static [Line] {
    // A test below proves that every line parses.
    static LINES: LazyLock<[Vec<Line>; 3]> =
        LazyLock::new(|| SOURCES.map(|text| written(text).filter_map(line).collect()));
    match generation {
        Generation::Aie1 => &LINES[0],
        Generation::Aie2 => &LINES[1],
        Generation::Aie2p => &LINES[2],
    }
}

fn written(text: Text) -> impl Iterator<Item = Text> {
    text.lines().filter_map(|line| line.split("//").next()).filter(|line| !line.is_empty())
}

fn line(text: Text) -> Option<Line> {
    let mut columns = text.split('|').map(str::trim);
    let (slot, families, condition) = (columns.next()?, columns.next()?, columns.next()?);
    Some(Line {
        slot,
        families: families.split_whitespace().collect(),
        condition: condition
            .split_once('=')
            .map(|(name, files)| (name, files.split(',').collect())),
        holds: columns.next()?.split_whitespace().map(template).collect::<Option<_>>()?,
    })
}

fn template(text: Text) -> Option<Template> {
    let (name, stages) = text.trim_matches(['(', ')', '?']).split_once('@')?;
    let stages = match stages.split_once('-').unwrap_or((stages, stages)) {
        ("w", _) => None,
        (first, last) => Some(first.parse().ok()?..=last.parse().ok()?),
    };
    Some(Template {
        name,
        stages,
        is_shared: text.starts_with('('),
        is_cautious: text.ends_with('?'),
    })
}

fn any_matches(patterns: &[Text], name: &str) -> bool {
    patterns.iter().any(|&pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    })
}

impl Line {
    /// If the line applies, its operand's register file and the stage at which that is written.
    fn applies(&self, table: &Table, operation: &Operation) -> Option<(Text, Option<u32>)> {
        let row = operation.row;
        if table.slots[row.slot].name != self.slot || !any_matches(&self.families, row.family) {
            return None;
        }
        let Some((name, files)) = &self.condition else { return Some(("", None)) };
        let (operand, Value::Register(register)) = operation.operand(name)? else { return None };
        let file = register.name.split(|c: char| c.is_ascii_digit()).next()?;
        any_matches(files, file).then_some((file, operand.stages.write))
    }
}

/// Everything that `operation` holds.
pub(crate) fn holds(generation: Generation, operation: &Operation, level: Level) -> Vec<Hold> {
    let (table, mut holds) = (Table::of(generation), Vec::new());
    for line in lines_of(generation) {
        let Some((file, written)) = line.applies(table, operation) else { continue };
        let written = written.map(|stage| i64::from(stage)..=i64::from(stage));
        for template in line.holds.iter().filter(|it| !it.is_cautious || level == Level::Documented)
        {
            let Some(stages) = template.stages.clone().or(written.clone()) else { continue };
            let resource = match template.name.strip_prefix('$') {
                Some(suffix) => Resource(file, suffix),
                None => Resource("", template.name),
            };
            holds.push(Hold { resource, stages, is_shared: template.is_shared });
        }
    }
    holds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_parses_and_every_name_in_it_exists() {
        for (generation, text) in Generation::ALL.into_iter().zip(SOURCES) {
            let table = Table::of(generation);
            for text in written(text) {
                let line = line(text).expect(text);
                let slot = table.slots.iter().find(|slot| slot.name == line.slot).expect(text);
                for &family in &line.families {
                    let mut rows =
                        slot.rows.iter().filter(|row| any_matches(&[family], row.family));
                    let found = rows.any(|row| match line.condition {
                        Some((name, _)) => row.operands.iter().any(|operand| operand.name == name),
                        None => true,
                    });
                    assert!(found, "{generation}: `{family}` in {text}");
                }
            }
        }
    }
}
