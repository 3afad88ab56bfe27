//! The instruction tables as text for people.

use std::collections::{BTreeMap, BTreeSet};

use crate::Generation;
use crate::table::{Kind, Operand, Register, Row, Table, pieces};

/// The page of the manual that lists every operation of `generation`, in Markdown.
pub fn reference(generation: Generation) -> String {
    let table = Table::of(generation);
    let (mut forms, mut classes) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::new());
    for row in table.rows() {
        forms.entry((form(row), facts(row))).or_default().insert(table.slots[row.slot].name);
        for operand in row.operands {
            if let Kind::Class(class) = operand.kind {
                classes.insert(operand.class, class);
            }
        }
    }
    let mut page = format!(
        "# {generation} instructions\n\nThis page is generated from `hal/isa/tables`. [The overview](README.md) explains its columns.\n\n\
         ## Operands\n\n| Class | Members |\n|---|---|\n"
    );
    for (name, class) in classes {
        let members = register_ranges(class)
            .into_iter()
            .map(|it| if it.is_empty() { "nothing".into() } else { it });
        page += &format!("| `<{name}>` | {} |\n", Vec::from_iter(members).join(", "));
    }
    page += "\n## Operations\n\n| Form | Slot | Numbers | Latency | Also uses |\n|---|---|---|---|---|\n";
    for ((form, facts), slots) in forms {
        page += &format!(
            "| `{form}` | {} | {} |\n",
            Vec::from_iter(slots).join(", "),
            facts.join(" | ")
        );
    }
    page
}

/// A row's ranges of numbers, the latencies of its results, and the registers that it does not name.
fn facts(row: &Row) -> [String; 3] {
    let in_text = pieces(row.text)
        .filter_map(|(_, name)| row.operands.iter().find(|it| Some(it.name) == name));
    let in_text: Vec<_> = in_text.collect();
    let range = |operand: &&Operand| match operand.kind {
        Kind::Number(it) if it.scale > 1 => {
            Some(format!("{} to {} by {}", it.min(), it.max(), it.scale))
        }
        Kind::Number(it) => Some(format!("{} to {}", it.min(), it.max())),
        _ => None,
    };
    let latency = |operand: &&Operand| Some(operand.stages.write?.to_string());
    let unnamed = |operand: &Operand| match operand.kind {
        Kind::Fixed(register) if !in_text.iter().any(|it| it.name == operand.name) => {
            Some(register.name)
        }
        _ => None,
    };
    [
        Vec::from_iter(in_text.iter().filter_map(range)).join("; "),
        Vec::from_iter(in_text.iter().filter_map(latency)).join(", "),
        Vec::from_iter(BTreeSet::from_iter(row.operands.iter().filter_map(unnamed))).join(", "),
    ]
}

/// A row's text, with the class of each operand in its place: `add <r>, <r>, #<n>`.
pub(crate) fn form(row: &Row) -> String {
    let name_of = |index: usize| {
        let operand = &row.operands[index];
        match operand.kind {
            Kind::Fixed(register) => register.name.into(),
            Kind::Number(_) => "<n>".into(),
            Kind::Class(_) => format!("<{}>", operand.class),
            Kind::Tied(other) => format!("<{}>", row.operands[other].class),
        }
    };
    let piece = |(literal, name): (&str, Option<&str>)| {
        let index = row.operands.iter().position(|operand| Some(operand.name) == name);
        literal.to_owned() + &index.map(name_of).unwrap_or_default()
    };
    pieces(row.text).map(piece).collect()
}

/// The names of `registers`, sorted and shortened to the likes of `r0-r15`.
pub(crate) fn register_ranges(registers: &[Option<&Register>]) -> Vec<String> {
    let names: BTreeSet<_> = registers.iter().flatten().map(|it| split_index(it.name)).collect();
    let names: Vec<_> = names.into_iter().collect();
    let show = |(prefix, index): &(&str, Option<u32>)| match index {
        Some(index) => format!("{prefix}{index}"),
        None => (*prefix).to_owned(),
    };
    names
        .chunk_by(|a, b| a.0 == b.0 && a.1.map(|index| index + 1) == b.1)
        .map(|run| match run {
            [first, .., last] => format!("{}-{}", show(first), show(last)),
            _ => run.iter().map(show).collect(),
        })
        .collect()
}

fn split_index(name: &str) -> (&str, Option<u32>) {
    let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (prefix, name[prefix.len()..].parse().ok())
}
