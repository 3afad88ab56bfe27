//! Command packets: what they ask of the firmware, and how the driver marks their end.

use std::sync::Arc;

use super::object::{Kind, Object, Objects};
use crate::{Linux, Process};

const START_CU: u32 = 0;
const CHAIN: u32 = 19;
const START_NPU: u32 = 20;
const START_NPU_PREEMPT: u32 = 21;
const START_NPU_PREEMPT_ELF: u32 = 22;

/// States of a packet. One that the driver cannot send on stays new.
pub(super) const NEW: u32 = 1;
pub(super) const COMPLETED: u32 = 4;
pub(super) const ERROR: u32 = 5;
pub(super) const ABORT: u32 = 6;
pub(super) const TIMEOUT: u32 = 8;

/// The words of arguments in a message that carries one START_CU by itself.
const DIRECT_WORDS: usize = 19;
/// The size of a list of commands, once the driver has translated it.
const LIST_BYTES: usize = 4096;
/// The first of a kernel's arguments, if its stream is a transaction.
const TRANSACTION: u64 = 3;

/// The packet of a job, and the commands that it stands for.
pub(super) struct Packet {
    pub(super) launches: Vec<Sent>,
    /// Of a chain, its first member.
    first_member: Option<Arc<Object>>,
}

/// One run of a stream.
pub(super) struct Launch {
    /// The PDI to load first. A full ELF's stream loads its own.
    pub(super) pdi: Option<Arc<Object>>,
    /// The stream's address in the heap, and its bytes. Many hosts give too large a length.
    pub(super) stream: (u64, u64),
    /// Whether the stream has the form of 2023.
    pub(super) is_legacy: bool,
    pub(super) buffers: Vec<u64>,
}

/// A command that the driver sends on, or else why the firmware refuses it.
pub(super) type Sent = Result<Launch, String>;

/// Why the driver cannot send a packet on.
pub(super) struct Unsent(pub(super) String);

/// All that decoding a packet looks at.
pub(super) struct Decoder<'a> {
    pub(super) linux: Linux,
    pub(super) can_preempt: bool,
    pub(super) process: &'a dyn Process,
    pub(super) objects: &'a Objects,
    pub(super) units: &'a [(Arc<Object>, u8)],
}

fn unsent<T>(why: impl Into<String>) -> Result<T, Unsent> {
    Err(Unsent(why.into()))
}

fn wide(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn addresses(words: &[u32]) -> Vec<u64> {
    words.as_chunks().0.iter().map(|&[low, high]| wide(low, high)).collect()
}

impl Decoder<'_> {
    pub(super) fn decode(&self, command: &Object) -> Result<Packet, Unsent> {
        let (header, words) = self.read(command)?;
        if opcode(header) != CHAIN {
            let is_direct = matches!(self.linux, Linux::V6_18);
            let launches = vec![self.launch(header, &words, is_direct)?.0];
            return Ok(Packet { launches, first_member: None });
        }
        let handles = addresses(words.get(6..).unwrap_or_default());
        let count = words.first().map_or(0, |&count| count as usize);
        let Some(handles) = handles.get(..count).filter(|_| count > 0) else {
            return unsent(format!("its chain of {count} commands lists {}", handles.len()));
        };
        let mut packet = Packet { launches: Vec::new(), first_member: None };
        let (mut bytes, mut common) = (0, None);
        for &handle in handles {
            let member = self.objects.get(handle as u32).ok().filter(|it| it.kind == Kind::Command);
            let Some(member) = member else {
                return unsent(format!("its chain names {handle}, which is not a command buffer"));
            };
            let (header, words) = self.read(member)?;
            if *common.get_or_insert(opcode(header)) != opcode(header) {
                return unsent("its chain mixes kinds of command");
            }
            let (launch, size) = self.launch(header, &words, false)?;
            bytes += size;
            if bytes > LIST_BYTES {
                return unsent(format!("its chain of {count} commands is over 4 KiB long"));
            }
            packet.launches.push(launch);
            packet.first_member.get_or_insert_with(|| member.clone());
        }
        Ok(packet)
    }

    /// The header, and the words that it counts.
    fn read(&self, command: &Object) -> Result<(u32, Vec<u32>), Unsent> {
        let read = || {
            let address = command.address()?;
            let header: u32 = self.process.get(address).ok()?;
            let count = Some(header >> 12 & 0x7FF).filter(|&it| 4 * u64::from(it) < command.len)?;
            Some((header, self.process.get_many(address + 4, count as usize).ok()?))
        };
        read().map_or_else(|| unsent("its packet is not within a mapped command buffer"), Ok)
    }

    /// Also returns the room that the command takes in a list.
    fn launch(&self, header: u32, words: &[u32], is_direct: bool) -> Result<(Sent, usize), Unsent> {
        let masks = 1 + (header >> 10 & 3) as usize;
        let (masks, payload) = words.split_at_checked(masks).unwrap_or_default();
        let (entry_bytes, most_words) = match (self.linux, opcode(header)) {
            (Linux::V6_18, START_CU) => (8, usize::MAX),
            (Linux::V6_18, START_NPU) => (20, 34 + usize::from(is_direct)),
            (Linux::V7, START_CU) => (52, usize::MAX),
            (Linux::V7, START_NPU) => (52, 26),
            (Linux::V7, START_NPU_PREEMPT | START_NPU_PREEMPT_ELF) if self.can_preempt => (52, 26),
            (_, START_NPU_PREEMPT | START_NPU_PREEMPT_ELF) => {
                return unsent("a full or preemptible ELF needs the second NPU, and Linux 7");
            }
            (_, other) => return unsent(format!("the driver has no command {other}")),
        };
        let (stream, properties, arguments) = match (opcode(header), payload) {
            (START_CU, _) if is_direct => (None, 0, &payload[..payload.len().min(DIRECT_WORDS)]),
            (START_CU, _) => (None, 0, payload),
            (START_NPU, &[low, high, bytes, properties, ref rest @ ..])
            | (
                START_NPU_PREEMPT | START_NPU_PREEMPT_ELF,
                &[low, high, _, _, _, _, bytes, _, _, properties, ref rest @ ..],
            ) => (Some((wide(low, high), bytes.into())), properties as usize, rest),
            _ => return unsent("its packet is too short"),
        };
        if arguments.len() > most_words {
            let count = arguments.len();
            return unsent(format!("it has {count} words of arguments, and {most_words} fit"));
        }
        let size = entry_bytes + size_of_val(arguments);
        if let (START_NPU_PREEMPT_ELF, Some(stream)) = (opcode(header), stream) {
            let launch = Launch { pdi: None, stream, is_legacy: false, buffers: Vec::new() };
            return Ok((Ok(launch), size));
        }

        let set = masks.iter().find(|&&mask| mask != 0);
        let Some(unit) = set.map(|mask| mask.trailing_zeros() as usize) else {
            return unsent("its packet names no compute unit");
        };
        Ok((self.for_unit(unit, stream, arguments.get(properties..).unwrap_or_default()), size))
    }

    /// What the firmware makes of a kernel's arguments. An ELF's `stream` comes apart from them.
    fn for_unit(&self, unit: usize, stream: Option<(u64, u64)>, arguments: &[u32]) -> Sent {
        let missing = || format!("its context has no compute unit {unit}");
        let (pdi, function) = self.units.get(unit).ok_or_else(missing)?;
        let counted = |low, high, words: u32| (wide(low, high), 4 * u64::from(words));
        let (stream, buffers) = match (function, stream, arguments) {
            (0, _, &[low, high, ..]) if wide(low, high) != TRANSACTION => {
                let opcode = wide(low, high);
                return Err(format!("its kernel's opcode is {opcode}, and only 3 is modelled"));
            }
            // With an ELF, XRT patches the stream itself and passes nothing after the opcode.
            (0, Some(stream), [_, _, rest @ ..]) => (stream, rest.get(3..).unwrap_or_default()),
            (0, None, &[_, _, low, high, words, ref rest @ ..])
            // The kernels of 2023 have no opcode, and a wider length.
            | (1, None, &[low, high, words, _, ref rest @ ..]) => (counted(low, high, words), rest),
            (0 | 1, ..) => return Err("its arguments do not suit its kernel".into()),
            _ => return Err(format!("kernel function {function} is not modelled")),
        };
        let (pdi, is_legacy) = (Some(pdi.clone()), *function == 1);
        Ok(Launch { pdi, stream, is_legacy, buffers: addresses(buffers) })
    }
}

fn opcode(header: u32) -> u32 {
    header >> 23 & 0x1F
}

/// Stores the state last, since a program may be polling it.
pub(super) fn set_state(process: &dyn Process, command: &Object, state: u32) {
    if let Some(address) = command.address()
        && let Ok(low) = process.get::<u8>(address)
    {
        // A packet that is no longer mapped has no reader.
        let _ = process.put(address, &(low & 0xF0 | state as u8 & 0xF));
    }
}

impl Packet {
    /// Says which member of a chain failed, and overwrites the arguments as the driver does.
    pub(super) fn mark_failure(&self, process: &dyn Process, command: &Object, member: usize) {
        const ERROR_INDEX: u64 = 12;
        const FILLED: usize = 4092;
        if let (Some(_), Some(address)) = (&self.first_member, command.address()) {
            let _ = process.put(address + ERROR_INDEX, &(member as u32));
        }
        if let Some(address) = self.first_member.as_deref().unwrap_or(command).address() {
            let _ = process.write(address + 4, &[0xFF; FILLED]);
        }
    }
}
