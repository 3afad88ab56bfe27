//! The firmware's management channel. Each start of the firmware begins with no context.

use std::collections::BTreeMap;

use aie_hal::tile::TileKind;
use anyhow::{Context as _, Result, bail};

use super::chip::{Bars, Chip, Register};
use super::context::Context;
use super::mailbox::{Channel, Request};
use super::memory::{AddressSpace, Ram};
use super::{iommu, wide};

const CREATE_CONTEXT: u32 = 0x2;
const DESTROY_CONTEXT: u32 = 0x3;
const ARRAY_SHAPE: u32 = 0xE;
const ARRAY_VERSION: u32 = 0xF;
const SUSPEND: u32 = 0x101;
const RESUME: u32 = 0x102;
const MANAGEMENT_PASID: u32 = 0x103;
const MAP_HEAP: u32 = 0x106;
const FIRMWARE_VERSION: u32 = 0x108;
const SET_OPTION: u32 = 0x10A;
const LEND_ERROR_BUFFER: u32 = 0x10C;
const TIME_SLICE: u32 = 0x113;

const OK: u32 = 0;
const NO_RESOURCE: u32 = 0x200_0003;
const MAGIC: u32 = 0x5550_4E5F;
const CREATE_REPLY_WORDS: usize = 19;
/// 1.1, as two u16.
const VERSION: u32 = 0x1_0001;

pub(super) struct Firmware<'a> {
    management: Channel,
    ram: &'a Ram,
    /// By id, which is the number of its channel.
    contexts: BTreeMap<usize, Context<'a>>,
    pub(super) interrupts: Vec<usize>,
}

impl<'a> Firmware<'a> {
    pub(super) fn start(chip: &'static Chip, ram: &'a Ram, bars: &mut Bars) -> Self {
        let management = Channel { chip, number: 0 };
        let [requests, replies] =
            management.open(bars).map(|it| [it.tail, it.head, it.start, it.bytes]);
        let [major, minor] = chip.protocol;
        bars.set((2, 0), [requests, replies, [MAGIC, 0, major, minor], [0; 4]].as_flattened());
        bars.set(chip.alive, &[chip.sram_address]);
        bars.set(chip.halted, &[0]);
        Self { management, ram, contexts: BTreeMap::new(), interrupts: Vec::new() }
    }

    /// Takes the requests of the channel whose doorbell `register` is, if it is one.
    pub(super) fn written(&mut self, bars: &mut Bars, register: Register) -> Result<()> {
        if register == self.management.doorbell() {
            while let Some(request) = self.management.receive(bars)? {
                if let Some(reply) = self.answer(bars, &request)? {
                    self.management.reply(bars, &request, &reply)?;
                    self.interrupts.push(self.management.number);
                }
            }
        }
        for context in self.contexts.values_mut().filter(|it| it.channel.doorbell() == register) {
            while let Some(request) = context.channel.receive(bars)? {
                context.accept(request);
            }
        }
        Ok(())
    }

    /// Gives each context a turn, and says whether any has more to do.
    pub(super) fn advance(&mut self, bars: &mut Bars) -> Result<bool> {
        let mut is_busy = false;
        for context in self.contexts.values_mut().filter(|context| context.has_work()) {
            let table = iommu::page_table(bars, self.ram, context.pasid);
            if let Some((request, reply)) =
                context.advance(table.map(|it| AddressSpace::new(self.ram, it)))?
            {
                context.channel.reply(bars, &request, &reply)?;
                self.interrupts.push(context.channel.number);
            }
            is_busy |= context.has_work();
        }
        Ok(is_busy)
    }

    fn answer(&mut self, bars: &mut Bars, request: &Request) -> Result<Option<Vec<u32>>> {
        Ok(Some(match (request.opcode, &request.words[..]) {
            (CREATE_CONTEXT, &[_, columns, queues, ..]) => {
                let mut reply = self.create_context(bars, columns, (queues >> 16) as u16)?;
                reply.resize(CREATE_REPLY_WORDS, 0);
                reply
            }
            (DESTROY_CONTEXT, &[id]) => {
                self.contexts.remove(&(id as usize)).context("no such context to destroy")?;
                vec![OK]
            }
            (MAP_HEAP, &[id, low, high, ..]) => {
                let context = self.contexts.get_mut(&(id as usize));
                context.context("a heap for no context")?.heap = Some(wide(low, high));
                vec![OK]
            }
            (SUSPEND | RESUME, _) => {
                bars.set(self.management.chip.halted, &[(request.opcode == SUSPEND).into()]);
                vec![OK]
            }
            (MANAGEMENT_PASID | SET_OPTION | TIME_SLICE, _) => vec![OK],
            (FIRMWARE_VERSION, _) => vec![OK, 1, 0, 0, 0],
            (ARRAY_VERSION, _) => vec![OK, VERSION],
            (ARRAY_SHAPE, _) => self.shape(),
            // It comes back only with an error of the array.
            (LEND_ERROR_BUFFER, _) => return Ok(None),
            (opcode, words) => bail!("the driver sent request {opcode:#x} with {words:x?}"),
        }))
    }

    fn create_context(&mut self, bars: &mut Bars, columns: u32, pasid: u16) -> Result<Vec<u32>> {
        let chip = self.management.chip;
        let Some(number) = (1..=chip.contexts).find(|it| !self.contexts.contains_key(it)) else {
            return Ok(vec![NO_RESOURCE]);
        };
        let [first, count, unused, _] = columns.to_le_bytes();
        let channel = Channel { chip, number };
        self.contexts.insert(number, Context::new(channel, first..first + count - unused, pasid)?);
        let rings = channel.open(bars).map(|it| [it.head, it.tail, it.start, it.bytes]);
        Ok([&[OK, number as u32, 1 << 16 | number as u32], rings.as_flattened()].concat())
    }

    fn shape(&self) -> Vec<u32> {
        const COLUMN_DUMP_BYTES: u32 = 1024;
        const EVENT_REGISTERS: u8 = 4;
        let array = self.management.chip.array;
        let cores = array.first_core_row().0;
        let mut fields = vec![1, 1, array.columns(), array.rows()];
        let kinds = [TileKind::Core, TileKind::Memory, TileKind::ShimNoc];
        // Each figure comes for all three kinds in turn.
        for figure in [
            [array.rows() - cores, cores - 1, 1],
            [cores, 1, 0],
            kinds.map(|kind| array.channels(kind)),
            kinds.map(|kind| array.locks(kind)),
            [EVENT_REGISTERS; 3],
        ] {
            fields.extend(figure);
        }
        fields.push(0);
        let pairs = fields.as_chunks().0.iter().map(|&[a, b]| u32::from_le_bytes([a, 0, b, 0]));
        [OK, COLUMN_DUMP_BYTES].into_iter().chain(pairs).collect()
    }
}
