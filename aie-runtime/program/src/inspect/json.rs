//! The description as JSON.

use aie_hal::tile::Descriptor;
use aie_hal::{Direction, TileId};
use serde_json::{Value, json};

use super::survey::Survey;
use crate::format::Part;
use crate::image::Content;
use crate::routes::End;
use crate::{Image, Program, Resource, printable};

fn list<T>(items: impl IntoIterator<Item = T>, each: impl FnMut(T) -> Value) -> Value {
    items.into_iter().map(each).collect()
}

fn tile(tile: TileId) -> Value {
    json!([tile.col.0, tile.row.0])
}

pub(super) fn program(program: &Program) -> Value {
    json!({"container": part(&program.found.part), "images": list(program.images(), image), "warnings": program.warnings()})
}

fn part(node: &Part) -> Value {
    json!({
        "kind": node.kind, "offset": node.span.start, "size": node.span.len(), "detail": node.detail,
        "children": list(&node.children, part),
    })
}

fn image(image: &Image) -> Value {
    let mut value = match &image.content {
        Content::Design(config) => design(&Survey::of(config)),
        Content::Stream(stream) => {
            let target = stream.header.target;
            json!({"kind": "stream", "target": format!("{:?}", target.family).to_lowercase(), "columns": target.columns, "operations": super::decode(stream)})
        }
        Content::Unlinked(modules, why) => {
            json!({"kind": "modules", "reason": why, "modules": list(modules, |module| json!({
                "name": module.name(), "target": module.0.generation.to_string(), "exports": module.exports(), "imports": module.imports(),
            }))})
        }
        Content::Sequence(operations) => json!({"kind": "dpu_sequence", "operations": operations}),
        Content::Foreign(what) if !image.objects.is_empty() => {
            json!({"kind": "objects", "reason": what, "objects": list(&image.objects, |(name, object)| {
                let ([exports, imports], target) = (super::linkage(object), object.likely_generation());
                json!({"name": printable(name.as_bytes()), "target": target.to_string(), "exports": exports, "imports": imports})
            })})
        }
        Content::Foreign(what) => json!({"kind": "other", "reason": what}),
    };
    value["name"] = image.name().into();
    value["version"] = image.version().into();
    value["compile_options"] = image.compile_options().into();
    value["link_options"] = image.link_options().into();
    value
}

fn design(survey: &Survey<'_>) -> Value {
    let config = survey.config;
    let end = |end: End, direction| json!({"tile": tile(end.tile), "port": end.port.to_string(), "text": survey.describe(end, direction)});
    json!({
        "kind": "design",
        "target": config.target(),
        "first_column": config.columns.start,
        "columns": config.columns.len(),
        "rows": config.rows,
        "entry": config.entry.as_ref().map(|entry| json!({"name": entry.name, "id": entry.id, "arguments": list(&entry.arguments, |argument| {
            json!({"name": argument.name, "offset": argument.offset, "size": argument.size, "buffer": argument.is_buffer})
        })})),
        "tiles": list(&survey.tiles, |(&id, usage)| json!({
            "tile": tile(id), "name": config.label(id, Resource::Tile), "core": usage.runs_code,
            "program_bytes": usage.program, "data_bytes": usage.data,
        })),
        "ports": list(&config.ports, |port| json!({
            "name": port.name, "direction": if port.is_input() { "in" } else { "out" }, "column": port.col.0, "channel": port.channel.index,
            "element": port.element.map(|element| element.name()), "object_bytes": port.object.map(|size| size.0),
        })),
        "symbols": list(&config.symbols, |symbol| json!({
            "name": symbol.name, "kind": symbol.kind.to_string(), "tile": tile(symbol.tile), "offset": symbol.offset.0,
            "size": symbol.size.0, "element": symbol.element.map(|element| element.name()),
        })),
        "routes": list(&survey.routes, |route| json!({
            "source": end(route.source, Direction::Mm2s), "packet_ids": route.packets,
            "sinks": list(&route.walk.sinks, |&sink| end(sink, Direction::S2mm)),
            "dead_ends": list(&route.walk.dead_ends, |at| json!({"tile": tile(at.tile), "port": at.port.to_string()})),
        })),
        "more_routes": survey.has_more_routes,
        "chains": list(&survey.chains, |chain| json!({
            "tile": tile(chain.tile), "channel": chain.channel.to_string(), "descriptors": list(&chain.descriptors, descriptor),
        })),
    })
}

fn descriptor((slot, descriptor): &(u8, Descriptor)) -> Value {
    json!({"slot": slot, "address": descriptor.address.raw(), "bytes": descriptor.length.0, "next": descriptor.next, "text": descriptor.to_string()})
}
