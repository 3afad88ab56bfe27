//! What a [`Device`] offers when it is a virtual one.

use aie_virtual::{Board, Incident};

use super::Device;
use crate::backend::simulator;
use crate::error::Result;

impl Device {
    /// Takes over a virtual board that the caller has made, with packet functions of its own, say.
    pub fn from_board(board: Board) -> Result<Self> {
        simulator::open_board(board).map(Self::over)
    }

    /// The board, if it is a virtual one in this process: for its incidents, and to inject faults.
    pub fn virtual_board(&self) -> Option<&Board> {
        simulator::board_of(&**self.backend())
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
