//! The state of an array at one moment.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::TileId;
use aie_hal::aql::command::Channel;
use aie_hal::tile::{self, Array, ChannelId, Description};

use super::names::{Names, key};
use super::search::{Party, Search};
use super::{Diagnosis, Probe};
use crate::backend::check_guards;
use crate::error::{Error, Result};
use aie_program::Resource;

/// How long the array is watched for signs of life.
const WATCH: Duration = Duration::from_millis(2);

/// The registers of an array's tiles, read without disturbing them.
///
/// It prints the state of every tile that is in use.
#[derive(Clone, PartialEq, Eq)]
pub struct Snapshot {
    pub(super) chip: &'static Description,
    pub(super) tiles: BTreeMap<TileId, Arc<tile::Snapshot>>,
    pub(super) names: Names,
    /// The words that busy channels have yet to move, where the device can tell. Keyed as names are.
    pub(super) owed: HashMap<String, u64>,
    /// Whether a lock, a channel or a count changed between two looks.
    pub(super) moving: bool,
    /// What a virtual board has recorded, with the tile that each is about.
    pub(super) incidents: Vec<(Option<TileId>, String)>,
    /// What was found of each stack that has lost its guard.
    pub(super) overflows: BTreeSet<(Option<TileId>, String)>,
}

impl Snapshot {
    /// The state of one tile.
    pub fn tile(&self, tile: TileId) -> Option<&tile::Snapshot> {
        self.tiles.get(&tile).map(Arc::as_ref)
    }

    /// The state of a model that belongs to no device, for `aie exec`.
    #[cfg(feature = "virtual")]
    #[doc(hidden)]
    pub fn of_model(
        chip: &'static Description,
        model: &mut aie_virtual::internal::Npu,
    ) -> Result<Self> {
        let array = tile::Array::new(chip, &*model);
        let capture = |tile| Ok((tile, Arc::new(array.tile(tile)?.snapshot()?)));
        let tiles: BTreeMap<_, _> = chip.tiles().map(capture).collect::<Result<_>>()?;
        let (platform, mut owed) = (model.platform(), HashMap::new());
        for (&tile, state) in &tiles {
            for channel in state.channels().filter(|channel| !channel.status.is_idle()) {
                let words = platform.words_owed(tile, channel.id).ok();
                owed.extend(words.map(|it| (key(tile, Resource::Channel(channel.id)), it.0)));
            }
        }
        let incidents = platform.incidents().iter().map(|it| (it.tile, it.to_string())).collect();
        let (names, overflows) = Default::default();
        Ok(Self { chip, tiles, names, owed, moving: false, incidents, overflows })
    }

    /// Who waits for whom, starting from the transfers that the host has under way. With none, the
    /// array is only waiting for work, and the result is empty.
    pub fn diagnose(&self) -> Diagnosis {
        let shims = self.tiles.values().filter(|tile| tile.kind().is_shim());
        let busy = shims.flat_map(|shim| {
            let busy = shim.channels().filter(|channel| !channel.status.is_idle());
            busy.map(|channel| Party::Channel(shim.tile(), channel.id))
        });
        let mut search = Search::saved(self);
        search.follow_waits(busy.collect());
        search.conclude()
    }

    /// Reads every tile, and looks twice at the busy ones to see whether they move.
    pub(crate) fn of_array(device: &Probe<'_>) -> Result<Self> {
        let mut snapshot = Self::empty(device);
        snapshot.chip.tiles().try_for_each(|tile| snapshot.capture(device, tile))?;
        snapshot.watch(device, |_| false)?;
        Ok(snapshot)
    }

    pub(super) fn empty(device: &Probe<'_>) -> Self {
        let incidents =
            device.backend.model().map(|it| it.describe_incidents()).unwrap_or_default();
        let (tiles, owed, overflows) = Default::default();
        Self {
            chip: device.backend.info().chip,
            tiles,
            names: Names::of(device),
            owed,
            moving: false,
            incidents,
            overflows,
        }
    }

    pub(super) fn capture(&mut self, device: &Probe<'_>, tile: TileId) -> Result<()> {
        let registers = device.backend.registers(device.limit);
        let state = Array::new(self.chip, &*registers).tile(tile)?.snapshot()?;
        for channel in state.channels().filter(|channel| !channel.status.is_idle()) {
            let owed = words_owed(device, tile, channel.id);
            self.owed.extend(owed.map(|words| (key(tile, Resource::Channel(channel.id)), words)));
        }
        self.tiles.insert(tile, state.into());
        let design = device
            .designs
            .iter()
            .find(|(it, is_loaded)| *is_loaded && it.columns.contains(&tile.col.0));
        let Some((design, _)) = design else { return Ok(()) };
        for stack in design.guarded_stacks().filter(|it| it.tile == tile) {
            match check_guards(device.backend, design, [stack], device.limit) {
                Err(lost @ (Error::StackOverflow { .. } | Error::KernelFailed { .. })) => {
                    self.overflows.insert((Some(tile), lost.to_string()));
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Lets a moment pass, and notes whether anything but a program counter has changed. It stops
    /// early if `is_enough` says so of the number of tiles that it has looked at again.
    pub(super) fn watch(
        &mut self,
        device: &Probe<'_>,
        is_enough: impl Fn(usize) -> bool,
    ) -> Result<()> {
        (device.let_time_pass)(WATCH);
        let is_busy = |tile: &&Arc<tile::Snapshot>| {
            tile.core().is_some_and(|core| core.status.enabled)
                || tile.channels().any(|channel| !channel.status.is_idle())
        };
        let mut later = Self { tiles: BTreeMap::new(), ..self.clone() };
        for before in self.tiles.values().filter(is_busy) {
            if is_enough(later.tiles.len()) {
                break;
            }
            later.capture(device, before.tile())?;
            let after = &later.tiles[&before.tile()];
            self.moving |=
                !before.locks().eq(after.locks()) || !before.channels().eq(after.channels());
        }
        self.moving |= later.owed != self.owed;
        Ok(())
    }
}

fn words_owed(device: &Probe<'_>, tile: TileId, channel: ChannelId) -> Option<u64> {
    let shim = (tile.row.0 == 0).then(|| Channel::shim(tile.col, channel.direction, channel.index));
    let by_firmware = shim.and_then(|channel| device.backend.words_owed(channel, device.limit));
    by_firmware.or_else(|| device.backend.model()?.words_owed(tile, channel))
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let in_use = |tile: &&Arc<tile::Snapshot>| {
            tile.core().is_some_and(|core| core.status.enabled || core.status.done)
                || tile.routes().next().is_some()
                || tile.descriptors().next().is_some()
        };
        self.tiles.values().filter(in_use).try_for_each(|tile| writeln!(f, "{tile}"))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "snapshot of {} tiles of {}", self.tiles.len(), self.chip)
    }
}
