//! `aie inject`.

use aie_runtime::hal::tile::ChannelId;
use aie_runtime::{Col, Row, TileId};
use aie_virtual::Fault;
use aie_virtual::internal::ServedMonitor;
use anyhow::{Context, Result};

use crate::Usage;
use crate::device::Selection;

/// Make a served board go wrong, even while another process uses it.
///
/// Faults last until `clear`, or until the board's owner has left.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  aie inject stall 2 0 mm2s0 --device pci:board\n  aie inject clear --device pci:board"
)]
pub(crate) struct Inject {
    #[command(subcommand)]
    fault: Kind,
}

#[derive(clap::Subcommand)]
enum Kind {
    /// A DMA channel takes tasks and moves no data.
    Stall(Channel),
    /// A stalled channel moves data again.
    Resume(Channel),
    /// Packets run, but their signals stay as they were.
    DropCompletions {
        /// How many are lost.
        count: u32,
    },
    /// The board stops, and its control BAR reads all ones.
    KillLink,
    /// End all injected faults.
    Clear,
}

#[derive(clap::Args)]
struct Channel {
    /// The tile's column.
    col: u8,
    /// Its row; the shim is row 0.
    row: u8,
    /// The channel, such as mm2s0 or s2mm1.
    #[arg(value_parser = channel)]
    channel: ChannelId,
}

fn channel(text: &str) -> Result<ChannelId, &'static str> {
    let text = text.to_ascii_lowercase();
    let index = |prefix| text.strip_prefix(prefix)?.parse().ok();
    let channel = index("mm2s").map(ChannelId::mm2s).or(index("s2mm").map(ChannelId::s2mm));
    channel.ok_or("expected mm2s or s2mm and a number, such as mm2s0")
}

impl Inject {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        let name = device.name();
        let wrong = || {
            Usage(format!("only a served board takes faults, not {name}; give --device pci:DIR"))
        };
        let folder = name.strip_prefix("pci:").ok_or_else(wrong)?;
        let board = ServedMonitor::connect(folder)?;
        let board = board.with_context(|| format!("no board is served in {folder}"))?;
        let tile = |it: &Channel| TileId::new(Col(it.col), Row(it.row));
        Ok(board.inject(match self.fault {
            Kind::Stall(it) => Fault::Stall(tile(&it), it.channel),
            Kind::Resume(it) => Fault::Resume(tile(&it), it.channel),
            Kind::DropCompletions { count } => Fault::DropCompletions(count),
            Kind::KillLink => Fault::KillLink,
            Kind::Clear => Fault::Clear,
        })?)
    }
}
