//! What a [`Device`] offers when it is a virtual one.

use aie_hal::TileId;
use aie_virtual::{Board, Fault, Incident, Profile};
use serde_json::{Value, json};

use super::Device;
use crate::backend::simulator;
use crate::error::{Error, Result};

fn no_cycles() -> Error {
    Error::Unsupported("only a virtual device in this process counts cycles".into())
}

impl Device {
    /// Takes over a virtual board that the caller has made, with packet functions of its own, say.
    ///
    /// # Errors
    /// [`Error::Open`] if the board's firmware does not answer.
    pub fn from_board(board: Board) -> Result<Self> {
        simulator::open_board(board).map(Self::over)
    }

    /// The board, if it is a virtual one in this process: for its incidents, and to inject faults.
    pub fn virtual_board(&self) -> Option<&Board> {
        simulator::board_of(&**self.backend())
    }

    /// Injects `fault` into a virtual board, in this process or served by another.
    ///
    /// # Errors
    /// [`Error::Unsupported`] on any other device.
    pub fn inject(&self, fault: Fault) -> Result<()> {
        self.check_writable()?;
        simulator::inject(&**self.backend(), fault)
    }

    /// Counts cycles from now on, which makes the device slower. It takes a virtual device in this
    /// process.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the device is a virtual one in this process.
    pub fn start_profile(&self) -> Result<()> {
        simulator::with_platform_of(&**self.backend(), |it| it.start_profile())
            .ok_or_else(no_cycles)
    }

    /// The cycles since [`start_profile`](Self::start_profile), and where they went.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the device is a virtual one in this process.
    pub fn stop_profile(&self) -> Result<Profile> {
        simulator::with_platform_of(&**self.backend(), |it| it.stop_profile()).ok_or_else(no_cycles)
    }

    /// What a virtual device has noticed so far: misuse, faults, and the guesses that its results
    /// rest on. It may be in this process or served by another.
    ///
    /// Hardware has none to tell of, and [`Info::records_incidents`](crate::Info::records_incidents)
    /// is false there.
    pub fn incidents(&self) -> Vec<Incident> {
        simulator::incidents_of(&**self.backend())
    }
}

/// A profile as the file that `aie run --profile` writes. `docs/debugging.md` lists its keys.
pub fn profile_json(profile: &Profile) -> String {
    let tile = |tile: TileId| json!([tile.col.0, tile.row.0]);
    let stalls = |stalls: &[(&str, u64)]| stalls.iter().copied().collect::<Value>();
    let cores = profile.cores.iter().map(|core| {
        json!({"tile": tile(core.tile), "kernel": core.kernel, "bundles": core.bundles, "stalls": stalls(&core.stalls)})
    });
    let channels = profile.channels.iter().map(|it| {
        json!({
            "tile": tile(it.tile), "channel": it.channel.to_string(), "words": it.words,
            "busy": it.busy, "stalls": stalls(&it.stalls),
        })
    });
    let all = json!({
        "cycles": profile.cycles, "summary": profile.to_string(),
        "cores": cores.collect::<Value>(), "channels": channels.collect::<Value>(),
    });
    format!("{all:#}")
}
