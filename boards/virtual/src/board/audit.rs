//! Spotting what a host does that would go wrong on the vendor's firmware.

use std::ops::Range;

use aie_firmware::Event;
use aie_hal::aql::bram::{self, csr, descriptor};
use aie_hal::aql::command::{
    Airbin, AirbinEntry, Attribute, Command, Configure, Engine, GetInfo, InitializeDevice,
    InitializeSegment, NdMemcpy, ReadRegister, WriteRegister,
};
use aie_hal::aql::{AgentDispatch, Decoded, Header, Packet, PacketType, SignalHandle};
use aie_hal::mem::View;

use super::bars::Bars;
use crate::Cause;
use crate::array::Incidents;

const USER_QUEUE: usize = 1;
const MAX_AIRBIN_ENTRIES: usize = 512;
const COLUMN_SHIFT: u32 = 23;

#[derive(Default)]
pub(super) struct Auditor {
    pub(super) incidents: Incidents,
    /// A bit for each column whose shim has been reset since a design was last loaded there.
    fresh_columns: u64,
    last_function: Option<u16>,
}

fn word(bram: View<'_>, offset: usize) -> u64 {
    bram.load(offset).unwrap_or_default()
}

fn published(bram: View<'_>, queue: usize) -> u64 {
    word(bram, bram::doorbell(queue)).wrapping_add(1)
}

fn slot(bram: View<'_>, queue: usize, index: u64) -> Packet {
    let size = word(bram, bram::descriptor(queue) + descriptor::SIZE) as u32;
    let size = if (1..=bram::SLOTS).contains(&size) { size } else { bram::SLOTS };
    let start = bram::ring(queue) + (index % u64::from(size)) as usize * Packet::BYTES;
    Packet(std::array::from_fn(|n| word(bram, start + 8 * n)))
}

fn is_register(call: &AgentDispatch) -> bool {
    matches!(call.function, ReadRegister::FUNCTION | WriteRegister::FUNCTION)
}

fn column_bits(columns: Range<u64>) -> u64 {
    columns.take_while(|&column| column < 64).map(|column| 1 << column).sum()
}

impl Auditor {
    fn flag(&mut self, what: impl Into<String>) {
        self.incidents.record(None, Cause::BrokenHostRule(what.into()));
    }

    fn flag_if(&mut self, broken: bool, what: &str) {
        if broken {
            self.flag(what);
        }
    }

    /// Looks for packets that the firmware will never take.
    pub(super) fn check_doorbells(&mut self, bram: View<'_>) {
        for queue in 0..bram::QUEUES {
            let read = word(bram, bram::descriptor(queue) + descriptor::READ_INDEX);
            if published(bram, queue) <= read {
                continue;
            }
            if queue > USER_QUEUE {
                self.flag(format!("never looks at queue {queue}"));
            } else if slot(bram, queue, read).header() == Header::INVALID {
                self.flag("floods its UART while a published slot has an invalid header");
            }
        }
    }

    pub(super) fn observe(&mut self, bars: &Bars, event: Event) {
        match event {
            Event::Started { queue, index, .. } => {
                self.check_packet(bars, queue.into(), slot(bars.bram(), queue.into(), index));
            }
            Event::Failed { status, .. } => {
                let what = match self.last_function {
                    Some(function) => format!("function {function:#x}"),
                    None => "a packet".into(),
                };
                self.flag(format!("reports no error and would act on {what} though {status}"));
            }
            Event::ChannelBusy(channel) => self.flag(format!(
                "loses a transfer that finds {} {} of column {} busy",
                channel.direction, channel.index, channel.col
            )),
            _ => {}
        }
    }

    fn check_packet(&mut self, bars: &Bars, queue: usize, packet: Packet) {
        let size = word(bars.bram(), bram::descriptor(queue) + descriptor::SIZE) as u32;
        self.flag_if(size == 0, "runs off the end of a ring whose size was not written");
        self.last_function = None;
        if let Decoded::AgentDispatch(call) = packet.decode() {
            self.last_function = Some(call.function);
            if is_register(&call) {
                let named_signal = call.completion.0 >> 16 != 0;
                return self.flag_if(named_signal, "completes register packets only in their slot");
            }
            self.check_call(bars, &call);
        } else {
            let is_or = packet.header().packet_type() == Some(PacketType::BarrierOr);
            self.flag_if(is_or, "mishandles barrier-OR packets");
            self.flag_if(queue == 0, "skips barriers on queue 0");
        }
        self.flag_if(packet.completion() == SignalHandle::NULL, "dereferences a null signal");
    }

    fn check_call(&mut self, bars: &Bars, call: &AgentDispatch) {
        match call.function {
            InitializeDevice::FUNCTION => self.fresh_columns = u64::MAX,
            InitializeSegment::FUNCTION => {
                if let Ok(InitializeSegment { tiles }) = InitializeSegment::decode(call) {
                    let first = u64::from(tiles.first.col.0);
                    self.fresh_columns |= column_bits(first..first + u64::from(tiles.cols));
                }
            }
            GetInfo::FUNCTION => self.flag_if(
                call.args[0] == Attribute::NAME.0,
                "makes an unaligned store to answer attribute 0",
            ),
            Configure::FUNCTION => self.flag("starts one row too many for CONFIGURE"),
            Airbin::FUNCTION => {
                if let Ok(airbin) = Airbin::decode(call) {
                    self.check_airbin(bars, airbin);
                }
            }
            NdMemcpy::FUNCTION => {
                let to_pl = |copy: NdMemcpy| copy.channel.engine == Engine::Pl;
                self.flag_if(
                    NdMemcpy::decode(call).is_ok_and(|copy| to_pl(copy) && copy.shape.rows() > 1),
                    "moves only the first row through the PL DMA",
                );
                let beyond = slot(bars.bram(), USER_QUEUE, published(bars.bram(), USER_QUEUE));
                let is_spent = |old: AgentDispatch| is_register(&old) && old.completion.0 == 0;
                self.flag_if(
                    matches!(beyond.decode(), Decoded::AgentDispatch(old) if is_spent(old)),
                    "looks past the doorbell and reruns a register packet that was left valid",
                );
            }
            _ => {}
        }
    }

    fn check_airbin(&mut self, bars: &Bars, Airbin { table, column }: Airbin) {
        let start = table.0.wrapping_sub(word(bars.bram(), csr::heap(USER_QUEUE)));
        let entry = |n: usize| {
            let mut bytes = [0; AirbinEntry::BYTES];
            let offset = usize::try_from(start).ok()?.checked_add(n * AirbinEntry::BYTES)?;
            bars.dram().read(offset, &mut bytes).ok()?;
            Some(AirbinEntry::from_bytes(bytes)).filter(|entry| entry.size != 0)
        };
        let columns: Vec<u64> = (0..=MAX_AIRBIN_ENTRIES)
            .map_while(|n| Some(entry(n)?.address >> COLUMN_SHIFT))
            .collect();
        self.flag_if(
            !(2..=MAX_AIRBIN_ENTRIES).contains(&columns.len()),
            "loads only AIRBIN tables of 2 to 512 entries",
        );
        let Some(&first) = columns.first() else { return };
        let moved = |source: u64| (source + u64::from(column.0)).saturating_sub(first);
        self.flag_if(
            columns.iter().any(|&source| source % 2 == 1 && moved(source) % 2 == 0),
            "misplaces the columns of an AIRBIN that moves by an odd distance",
        );
        let (west, east) = (columns.iter().min(), columns.iter().max());
        let [west, east] = [west, east].map(|source| moved(source.copied().unwrap_or(first)));
        self.flag_if(
            column_bits(west + 1..east + 1) & !self.fresh_columns != 0,
            "resets only the first shim of an AIRBIN: initialise the segment first",
        );
        self.fresh_columns &= !column_bits(west..east + 1);
    }
}
