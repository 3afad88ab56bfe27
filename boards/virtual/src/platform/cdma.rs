//! The AXI central DMA, which copies between system memory and the array.

use aie_hal::{DeviceAddr, RegAddr};
use zerocopy::IntoBytes;

use super::{ARRAY, set_half};
use crate::array::{Array, Cause, SystemMemory};

const CONTROL: u32 = 0x00;
const STATUS: u32 = 0x04;
const CURRENT: u32 = 0x08;
const TAIL: u32 = 0x10;
const SOURCE: u32 = 0x18;
const DESTINATION: u32 = 0x20;
const LENGTH: u32 = 0x28;

const RESET: u32 = 1 << 2;
const SCATTER_GATHER: u32 = 1 << 3;

const IDLE: u32 = 1 << 1;
const HAS_SCATTER_GATHER: u32 = 1 << 3;
const INTERNAL_ERROR: u32 = 1 << 4;
const DECODE_ERROR: u32 = 1 << 6;
/// Moves one of those errors to its twin for descriptors.
const DESCRIPTOR_ERROR_SHIFT: u32 = 4;

const LENGTH_MASK: u32 = (1 << 26) - 1;
const DESCRIPTOR_SIZE: usize = 64;
const DESCRIPTOR_STATUS: usize = 28;
const COMPLETE: u32 = 1 << 31;

/// The bytes of one piece of a copy, and the pieces of one [`Cdma::run`].
const PIECE: usize = 0x4000;
const PIECES: usize = 64;

struct Refusal {
    status: u32,
    address: u64,
    why: &'static str,
}

const fn no_memory(status: u32, address: u64) -> Refusal {
    Refusal { status, address, why: "nothing is mapped there" }
}

#[derive(Clone, Copy)]
struct Transfer {
    source: u64,
    destination: u64,
    len: usize,
}

#[derive(Default)]
pub(super) struct Cdma {
    control: u32,
    errors: u32,
    current: u64,
    tail: u64,
    source: u64,
    destination: u64,
    length: u32,
    /// What is left of the copy in progress.
    transfer: Option<Transfer>,
    /// It is walking a chain.
    chained: bool,
    /// It paused at the tail, so a new tail resumes at the descriptor after the current one.
    current_done: bool,
}

impl Cdma {
    fn is_busy(&self) -> bool {
        self.chained || self.transfer.is_some()
    }

    pub(super) fn read(&self, offset: u32) -> Option<u32> {
        let wide = match offset & !4 {
            _ if offset == STATUS => {
                return Some(
                    self.errors | HAS_SCATTER_GATHER | if self.is_busy() { 0 } else { IDLE },
                );
            }
            CONTROL => self.control.into(),
            CURRENT => self.current,
            TAIL => self.tail,
            SOURCE => self.source,
            DESTINATION => self.destination,
            LENGTH => self.length.into(),
            _ => return None,
        };
        Some((wide >> (8 * (offset & 4))) as u32)
    }

    pub(super) fn write(&mut self, offset: u32, value: u32) {
        let ready = self.errors == 0;
        let chains = self.control & SCATTER_GATHER != 0;
        match offset & !4 {
            CONTROL if offset == STATUS => {}
            CONTROL if value & RESET != 0 => *self = Self::default(),
            CONTROL => self.control = value,
            CURRENT if !self.is_busy() => {
                set_half(&mut self.current, offset, value);
                self.current_done = false;
            }
            TAIL => {
                set_half(&mut self.tail, offset, value);
                self.chained |= offset != TAIL && chains && ready;
            }
            SOURCE => set_half(&mut self.source, offset, value),
            DESTINATION => set_half(&mut self.destination, offset, value),
            LENGTH if offset == LENGTH && !self.is_busy() => {
                self.length = value & LENGTH_MASK;
                let (source, destination, len) =
                    (self.source, self.destination, self.length as usize);
                self.transfer = (ready && !chains).then_some(Transfer { source, destination, len });
            }
            _ => {}
        }
    }

    /// Copies a bounded amount, and returns whether it had anything to do.
    pub(super) fn run(&mut self, array: &mut Array, system: &dyn SystemMemory) -> bool {
        let was_busy = self.is_busy();
        for _ in 0..PIECES {
            if !self.is_busy() {
                break;
            }
            if let Err(Refusal { status, address, why }) = self.step(array, system) {
                if self.chained && status <= DECODE_ERROR {
                    self.mark_descriptor(status << 24, system);
                }
                (self.errors, self.transfer, self.chained) = (status, None, false);
                let cause =
                    Cause::TransferRefused { engine: "CDMA", address: DeviceAddr(address), why };
                array.fabric.incidents.record(None, cause);
            }
        }
        was_busy
    }

    fn step(&mut self, array: &mut Array, system: &dyn SystemMemory) -> Result<(), Refusal> {
        let transfer = match self.transfer {
            Some(transfer) => transfer,
            None => self.fetch(system)?,
        };
        self.transfer = copy_piece(transfer, array, system)?;
        if self.transfer.is_none() && self.chained {
            self.mark_descriptor(COMPLETE, system);
            self.current_done = true;
            self.chained = self.current != self.tail;
        }
        Ok(())
    }

    fn fetch(&mut self, system: &dyn SystemMemory) -> Result<Transfer, Refusal> {
        if std::mem::take(&mut self.current_done) {
            self.current = self.descriptor(system)?[0];
        }
        let [_, source, destination, control] = self.descriptor(system)?;
        if (control >> 32) as u32 & COMPLETE != 0 {
            let why = "the descriptor is already marked complete";
            return Err(Refusal {
                status: INTERNAL_ERROR << DESCRIPTOR_ERROR_SHIFT,
                address: self.current,
                why,
            });
        }
        Ok(Transfer { source, destination, len: (control as u32 & LENGTH_MASK) as usize })
    }

    /// The current descriptor: next, source, destination, and length with status.
    fn descriptor(&self, system: &dyn SystemMemory) -> Result<[u64; 4], Refusal> {
        let address = self.current;
        if !address.is_multiple_of(DESCRIPTOR_SIZE as u64) {
            let why = "a descriptor must be aligned to 64 bytes";
            return Err(Refusal { status: INTERNAL_ERROR << DESCRIPTOR_ERROR_SHIFT, address, why });
        }
        let mut fields = [[0; 8]; 4];
        system
            .view(DeviceAddr(address), DESCRIPTOR_SIZE)
            .and_then(|view| view.read(0, fields.as_flattened_mut()).ok())
            .ok_or(no_memory(DECODE_ERROR << DESCRIPTOR_ERROR_SHIFT, address))?;
        Ok(fields.map(u64::from_le_bytes))
    }

    fn mark_descriptor(&self, status: u32, system: &dyn SystemMemory) {
        if let Some(view) = system.view(DeviceAddr(self.current), DESCRIPTOR_SIZE) {
            _ = view.write(DESCRIPTOR_STATUS, &status.to_le_bytes());
        }
    }
}

/// Copies the first piece of a transfer, and returns the rest.
fn copy_piece(
    transfer: Transfer,
    array: &mut Array,
    system: &dyn SystemMemory,
) -> Result<Option<Transfer>, Refusal> {
    let Transfer { source, destination, len } = transfer;
    let in_array =
        |address: u64| ARRAY.contains(&address).then(|| RegAddr((address - ARRAY.start) as u32));
    let refuse = |address, why| Err(Refusal { status: INTERNAL_ERROR, address, why });
    if let Some(address) = [source, destination].into_iter().find(|address| address % 4 != 0) {
        return refuse(address, "it is not a multiple of 4");
    }
    if len == 0 {
        return refuse(source, "the length is zero");
    }
    if len % 4 != 0 && in_array(source).or(in_array(destination)).is_some() {
        return refuse(source, "the array takes only whole words");
    }

    let piece = len.min(PIECE);
    let rest = (len > piece).then(|| {
        let [source, destination] =
            [source, destination].map(|address| address.wrapping_add(piece as u64));
        Transfer { source, destination, len: len - piece }
    });
    let memory =
        |address| system.view(DeviceAddr(address), piece).filter(|_| in_array(address).is_none());
    if let (Some(from), Some(to)) = (memory(source), memory(destination)) {
        return to.copy_from(from).map(|()| rest).or(Err(no_memory(DECODE_ERROR, destination)));
    }

    let mut words = vec![0u32; piece.div_ceil(4)];
    let read = match in_array(source) {
        Some(address) => array.read_block(address, &mut words).ok(),
        None => {
            memory(source).and_then(|view| view.read(0, &mut words.as_mut_bytes()[..piece]).ok())
        }
    };
    read.ok_or(no_memory(DECODE_ERROR, source))?;
    let written = match in_array(destination) {
        Some(address) => array.write_block(address, &words).ok(),
        None => memory(destination).and_then(|view| view.write(0, &words.as_bytes()[..piece]).ok()),
    };
    written.ok_or(no_memory(DECODE_ERROR, destination))?;
    Ok(rest)
}
