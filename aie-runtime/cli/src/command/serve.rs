//! `aie serve`.

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aie_runtime::Device;
use aie_virtual::{Board, BoardOptions, XaieSocket};
use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::Usage;
use crate::device::Selection;

/// Run a virtual board that other processes open as pci:DIR, until SIGINT or SIGTERM.
///
/// It prints `ready` once they can. It is a VCK5000, unless --device is virtual:vek280. With
/// virtual:vck5000,stock it offers only what the vendor's firmware does.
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
        let options = options(device.name())?;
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
            stop.store(true, Ordering::Release);
        });
        for incident in board.incidents() {
            eprintln!("incident: {incident}");
        }
        Ok(board.check_disk()?)
    }
}

fn options(device: &str) -> Result<BoardOptions, Usage> {
    let (board, options) = device.split_once(',').unwrap_or((device, ""));
    // The variable often names this very board for its clients.
    let is_for_clients = std::env::var_os(Device::VARIABLE).is_some_and(|name| name == device);
    match board {
        "virtual" | "virtual:vck5000" | "virtual:vek280" => {
            let card = board.strip_prefix("virtual:").unwrap_or_default();
            format!("{card},{options}").parse().map_err(|error| Usage(format!("{device}: {error}")))
        }
        _ if is_for_clients && !board.starts_with("virtual") => Ok(BoardOptions::default()),
        _ => Err(Usage(format!(
            "only virtual:vck5000 and virtual:vek280 can be served, not {device}"
        ))),
    }
}
