//! `aie serve`.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use aie_virtual::{Board, BoardOptions, XaieSocket};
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
    /// Also serve programs built on libxaie's socket backend, on the loopback interface. They find
    /// the port in a file under FOLDER, which must be their working directory.
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, default_missing_value = ".")]
    xaie_socket: Option<PathBuf>,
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
        let socket = self.xaie_socket.map(XaieSocket::announce_in).transpose()?;
        writeln!(stdout(), "ready")?;
        std::thread::scope(|threads| {
            if let Some(socket) = &socket {
                threads
                    .spawn(|| socket.serve(&board, &stop, |fault| eprintln!("libxaie: {fault}")));
            }
            board.serve(&stop);
        });
        for incident in board.incidents() {
            eprintln!("incident: {incident}");
        }
        Ok(())
    }
}
