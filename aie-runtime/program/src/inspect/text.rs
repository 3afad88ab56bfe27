//! The description as text.

use std::fmt::{Formatter, Result};

use aie_hal::{Col, Direction, Row, TileId};

use super::survey::Survey;
use crate::format::Part;
use crate::image::Content;
use crate::{Image, Program, Resource, printable};

pub(super) fn program(f: &mut Formatter<'_>, program: &Program) -> Result {
    part(f, &program.found.part, 0)?;
    program.warnings().iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
    program.images().iter().enumerate().try_for_each(|(index, one)| image(f, index, one))
}

fn part(f: &mut Formatter<'_>, node: &Part, indent: usize) -> Result {
    write!(f, "{:indent$}{}", "", node.kind)?;
    if !node.span.is_empty() {
        write!(f, ", {} bytes at {:#x}", node.span.len(), node.span.start)?;
    }
    writeln!(f, "{}{}", if node.detail.is_empty() { "" } else { ": " }, node.detail)?;
    node.children.iter().try_for_each(|child| part(f, child, indent + 2))
}

/// A heading and its lines, unless there are none.
fn section(
    f: &mut Formatter<'_>,
    heading: &str,
    lines: impl IntoIterator<Item = String>,
) -> Result {
    let mut lines = lines.into_iter().peekable();
    if lines.peek().is_some() {
        writeln!(f, "\n  {heading}")?;
    }
    lines.try_for_each(|line| writeln!(f, "    {}", line.trim_end()))
}

fn image(f: &mut Formatter<'_>, index: usize, image: &Image) -> Result {
    writeln!(f, "\nimage {index}")?;
    let fields = [
        ("name", image.name()),
        ("version", image.version()),
        ("compile options", image.compile_options()),
        ("link options", image.link_options()),
    ];
    for (field, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
        writeln!(f, "  {field}: {value}")?;
    }
    match &image.content {
        Content::Design(config) => design(f, &Survey::of(config)),
        Content::Stream(stream) => {
            let target = stream.header.target;
            let family = format!("{:?}", target.family).to_lowercase();
            writeln!(f, "  instruction stream for {family}, {} columns", target.columns)?;
            section(f, "operations", super::decode(stream))
        }
        Content::Unlinked(modules, why) => {
            writeln!(f, "  not linked: {why}")?;
            modules.iter().try_for_each(|module| {
                let lines = [
                    format!("exports: {}", module.exports().join(", ")),
                    format!("imports: {}", module.imports().join(", ")),
                ];
                section(f, &format!("{} module `{}`", module.0.generation, module.name()), lines)
            })
        }
        Content::Sequence(operations) => {
            writeln!(f, "  DPU sequence, which can only be inspected")?;
            section(f, "operations", operations.iter().cloned())
        }
        Content::Foreign(what) => {
            writeln!(f, "  {what}")?;
            image.objects.iter().try_for_each(|(name, object)| {
                let [exports, imports] = super::linkage(object).map(|names| names.join(", "));
                let sections =
                    object.sections().iter().filter(|it| it.size != 0).map(|it| {
                        format!("{:6} bytes  {}", it.size, printable(it.name.as_bytes()))
                    });
                let lines = [format!("exports: {exports}"), format!("imports: {imports}")];
                let (target, name) = (object.likely_generation(), printable(name.as_bytes()));
                section(f, &format!("{target} object `{name}`"), lines.into_iter().chain(sections))
            })
        }
    }
}

fn design(f: &mut Formatter<'_>, survey: &Survey<'_>) -> Result {
    let config = survey.config;
    let cores = survey.tiles.values().filter(|usage| usage.runs_code).count();
    let (first, last) = (config.columns.start, config.columns.end.saturating_sub(1));
    writeln!(f, "  target: {}\n  columns: {first} to {last}\n  cores: {cores}", config.target())?;
    section(f, "map (C core, M memory, D shim DMA, + route)", map(survey))?;
    let arguments = config.entry.iter().flat_map(|entry| &entry.arguments);
    section(
        f,
        "kernel arguments",
        arguments.map(|one| {
            format!(
                "{:12} {:6} {} bytes at {:#x}",
                one.name,
                if one.is_buffer { "buffer" } else { "value" },
                one.size,
                one.offset
            )
        }),
    )?;
    section(
        f,
        "ports",
        config.ports.iter().map(|port| {
            let objects = port
                .element
                .zip(port.object)
                .map(|(element, size)| format!("{element}[{}]", size.0 / element.size() as u64));
            let (direction, place) = (
                if port.is_input() { "in" } else { "out" },
                format!("{}.{}", port.col, port.channel.index),
            );
            format!("{:12} {direction:3} {place:5} {}", port.name, objects.unwrap_or_default())
        }),
    )?;
    let used = survey.tiles.iter().filter(|(_, usage)| usage.runs_code || usage.data != 0);
    section(
        f,
        "memory in use, in bytes",
        used.map(|(&tile, usage)| {
            let size = config.chip.kind(tile).map_or(0, |kind| config.chip.data_memory(kind).0);
            let name = config.label(tile, Resource::Tile).unwrap_or_default();
            format!(
                "{:8} program {:5}  data {:6} of {size:<6} {name}",
                tile.to_string(),
                usage.program,
                usage.data
            )
        }),
    )?;
    section(
        f,
        "symbols",
        config.symbols.iter().map(|symbol| {
            let element = symbol.element.map(|element| format!(": {element}")).unwrap_or_default();
            let (tile, kind) = (symbol.tile.to_string(), symbol.kind.to_string());
            format!(
                "{tile:8} {kind:9} {:#06x} {:6} bytes  {}{element}",
                symbol.offset.0, symbol.size.0, symbol.name
            )
        }),
    )?;
    section(
        f,
        "routes",
        survey.routes.iter().map(|route| {
            let sinks = route.walk.sinks.iter().map(|&sink| survey.describe(sink, Direction::S2mm));
            let ends: Vec<String> = sinks
                .chain(route.walk.dead_ends.iter().map(|end| format!("a dead end at {end}")))
                .collect();
            let packets = if route.packets.is_empty() {
                String::new()
            } else {
                format!(" packets {:?}", route.packets)
            };
            format!(
                "{}{packets} -> {}",
                survey.describe(route.source, Direction::Mm2s),
                ends.join(", ")
            )
        }),
    )?;
    if survey.has_more_routes {
        writeln!(f, "    and more, too many to follow")?;
    }
    section(
        f,
        "descriptor chains",
        survey.chains.iter().flat_map(|chain| {
            let name = config
                .label(chain.tile, Resource::Channel(chain.channel))
                .map(|name| format!(" `{name}`"));
            let heading = format!("{} {}{}", chain.tile, chain.channel, name.unwrap_or_default());
            [heading].into_iter().chain(
                chain
                    .descriptors
                    .iter()
                    .map(|(slot, descriptor)| format!("  {slot:2}: {descriptor}")),
            )
        }),
    )
}

fn map(survey: &Survey<'_>) -> Vec<String> {
    let columns = || survey.config.columns.clone();
    let row = |row: u8| {
        let cells =
            columns().map(|col| format!("{:>3}", survey.letter(TileId::new(Col(col), Row(row)))));
        format!("{row:2} |{}", cells.collect::<String>())
    };
    let axis = format!("    {}", columns().map(|col| format!("{col:3}")).collect::<String>());
    (0..survey.config.rows).rev().map(row).chain([axis]).collect()
}
