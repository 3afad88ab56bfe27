//! `aie serve`.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use aie_virtual::{Board, BoardOptions};
use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::device::Selection;

/// Run a virtual VCK5000 that other processes open as pci:DIR, until SIGINT or SIGTERM.
///
/// It prints `ready` once they can. With --device virtual:vck5000,stock it offers only what the
/// vendor's firmware does.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  aie serve --dir board &\n  aie selftest --device pci:board")]
pub(crate) struct Serve {
    /// Where to create the BARs, as the sparse files resource0 and resource2.
    #[arg(long)]
    dir: PathBuf,
}

impl Serve {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        // The variable often names this very board for its clients, so other kinds are no error.
        let options = device.name().strip_prefix("virtual:vck5000").unwrap_or_default();
        let options: BoardOptions = options.parse()?;
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, stop.clone())?;
        }
        let board = Board::create_in(&self.dir, options)?;
        writeln!(stdout(), "ready")?;
        board.serve(&stop);
        for incident in board.incidents() {
            eprintln!("incident: {incident}");
        }
        Ok(())
    }
}
