//! A drawing of an image's tiles and routes.

use std::fmt;

use aie_hal::{Col, Direction, Row, TileId};

use super::survey::Survey;
use crate::Resource;

const PITCH: i32 = 120;
const TILE: i32 = 96;
const MARGIN: i32 = 28;
/// How many routes can cross a tile side by side before their lines repeat.
const LANES: usize = 9;
const COLOURS: [&str; 7] =
    ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"];

pub(super) struct Drawing<'a>(pub(super) &'a Survey<'a>);

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Drawing<'_> {
    fn centre(&self, tile: TileId) -> (i32, i32) {
        let config = self.0.config;
        let (across, down) = (
            i32::from(tile.col.0) - i32::from(config.columns.start),
            i32::from(config.rows) - 1 - i32::from(tile.row.0),
        );
        (MARGIN + across * PITCH + TILE / 2, MARGIN + down * PITCH + TILE / 2)
    }

    fn tile(&self, f: &mut fmt::Formatter<'_>, tile: TileId) -> fmt::Result {
        let config = self.0.config;
        let (x, y) = self.centre(tile);
        let (left, top) = (x - TILE / 2, y - TILE / 2);
        let fill = match self.0.letter(tile) {
            'C' => "#cfe3f7",
            'M' => "#d9efd5",
            'D' => "#fbe6c2",
            _ => "#f4f4f4",
        };
        writeln!(
            f,
            r##"<rect x="{left}" y="{top}" width="{TILE}" height="{TILE}" rx="6" fill="{fill}" stroke="#bbb"/>"##
        )?;
        writeln!(f, r##"<text x="{}" y="{}" fill="#777">{tile}</text>"##, left + 5, top + 13)?;
        let ports = config
            .ports
            .iter()
            .filter(|port| TileId::shim(port.col) == tile)
            .map(|port| port.name());
        let names: Vec<&str> =
            config.label(tile, Resource::Tile).into_iter().chain(ports).collect();
        if names.is_empty() {
            return Ok(());
        }
        writeln!(
            f,
            r#"<text x="{x}" y="{}" text-anchor="middle" font-weight="bold">{}</text>"#,
            top + TILE - 6,
            escaped(&names.join(" "))
        )
    }
}

impl fmt::Display for Drawing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = self.0.config;
        let extent = |tiles: usize| 2 * MARGIN + tiles as i32 * PITCH - (PITCH - TILE);
        let (width, height) = (extent(config.columns.len()), extent(config.rows.into()));
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11">"#
        )?;
        writeln!(f, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        for col in config.columns.clone() {
            (0..config.rows).try_for_each(|row| self.tile(f, TileId::new(Col(col), Row(row))))?;
        }
        for (index, route) in self.0.routes.iter().enumerate() {
            let (colour, shift) =
                (COLOURS[index % COLOURS.len()], 6 * ((index % LANES) as i32 - LANES as i32 / 2));
            let at = |tile| {
                let (x, y) = self.centre(tile);
                (x + shift, y + shift)
            };
            let dashes = if route.packets.is_empty() { "none" } else { "6 3" };
            let title = escaped(&self.0.describe(route.source, Direction::Mm2s));
            writeln!(
                f,
                r#"<g stroke="{colour}" stroke-width="2" fill="{colour}"><title>{title}</title>"#
            )?;
            for ((x1, y1), (x2, y2)) in route.walk.hops.iter().map(|&(from, to)| (at(from), at(to)))
            {
                writeln!(f, r#"<path d="M{x1} {y1}L{x2} {y2}" stroke-dasharray="{dashes}"/>"#)?;
            }
            let (x, y) = at(route.source.tile);
            writeln!(f, r#"<circle cx="{x}" cy="{y}" r="4" fill="white"/>"#)?;
            for (x, y) in route.walk.sinks.iter().map(|sink| at(sink.tile)) {
                writeln!(f, r#"<circle cx="{x}" cy="{y}" r="3"/>"#)?;
            }
            writeln!(f, "</g>")?;
        }
        writeln!(f, "</svg>")
    }
}
