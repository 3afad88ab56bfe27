//! The user's names for tiles, locks and channels, and how another process learns them.

use std::collections::HashMap;
use std::sync::Arc;

use aie_hal::aql::command::Features;
use aie_hal::mem::{View, fence};
use aie_hal::tile::ChannelId;
use aie_hal::{Direction, TileId};

use super::Probe;
use crate::backend::Backend;
use aie_program::Resource;
use aie_program::internal::Config;
use aie_program::internal::printable;

/// Names by keys such as `6.1`, `6.1.lock3` and `6.0.mm2s1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Names(pub(super) HashMap<String, String>);

pub(super) fn key(tile: TileId, resource: Resource) -> String {
    let part = match resource {
        Resource::Tile => String::new(),
        Resource::Lock(lock) => format!(".lock{lock}"),
        Resource::Channel(ChannelId { direction: Direction::S2mm, index }) => {
            format!(".s2mm{index}")
        }
        Resource::Channel(ChannelId { direction: Direction::Mm2s, index }) => {
            format!(".mm2s{index}")
        }
    };
    format!("{}.{}{part}", tile.col, tile.row)
}

/// The keys and names of `designs`, ports first.
fn entries(designs: &[(Arc<Config>, bool)]) -> impl Iterator<Item = (String, &str)> {
    let ports = designs.iter().flat_map(|(design, _)| &design.ports);
    let labels = designs.iter().flat_map(|(design, _)| &design.labels);
    ports
        .map(|port| (key(TileId::shim(port.col()), Resource::Channel(port.channel())), port.name()))
        .chain(labels.map(|label| (key(label.tile, label.resource), label.name.as_str())))
}

impl Names {
    /// Names from a file or from the board may hold anything, and they end up on a terminal.
    pub(super) fn from_untrusted<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        Self(entries.map(|(key, name)| (key.into(), printable(name.as_bytes()))).collect())
    }

    /// The plain description of `resource`, and the user's name for it if there is one.
    pub(super) fn describe(&self, tile: TileId, resource: Resource) -> String {
        let place = if tile.row.0 == 0 { format!("shim {tile}") } else { format!("tile {tile}") };
        let plain = match resource {
            Resource::Tile => format!("the core of {place}"),
            Resource::Lock(lock) => format!("lock {lock} of {place}"),
            Resource::Channel(channel) => format!("{channel} of {place}"),
        };
        match self.0.get(&key(tile, resource)) {
            Some(name) => format!("`{name}` [{plain}]"),
            None => plain,
        }
    }
}

/// Memory that no firmware uses: a u64 length, and then lines of `KEY NAME`.
fn name_board(backend: &dyn Backend) -> Option<View<'_>> {
    backend.spare_memory().filter(|_| backend.info().features.contains(Features::BASE))
}

/// Leaves as many of the names of `designs` as fit where an observer finds them.
pub(crate) fn publish_names(backend: &dyn Backend, designs: &[(Arc<Config>, bool)]) {
    let Some(board) = name_board(backend).filter(|_| backend.capabilities().is_writable) else {
        return;
    };
    let mut text = String::new();
    for line in entries(designs).map(|(key, name)| format!("{key} {name}\n")) {
        if 8 + text.len() + line.len() <= board.len() {
            text += &line;
        }
    }
    let _ = board.store(0, 0u64).and_then(|()| board.write(8, text.as_bytes()));
    fence();
    let _ = board.store(0, text.len() as u64);
}

impl Names {
    /// The names of this process's designs, or else those that the board's owner has left.
    pub(super) fn of(Probe { backend, designs, .. }: &Probe<'_>) -> Self {
        if !designs.is_empty() {
            return Self(entries(designs).map(|(key, name)| (key, name.into())).collect());
        }
        let published = name_board(*backend).and_then(|board| {
            let lines = board.slice(8, board.load::<u64>(0).ok()?.try_into().ok()?).ok()?;
            let mut text = vec![0; lines.len()];
            lines.read(0, &mut text).ok().and_then(|()| String::from_utf8(text).ok())
        });
        Self::from_untrusted(
            published.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once(' ')),
        )
    }
}
