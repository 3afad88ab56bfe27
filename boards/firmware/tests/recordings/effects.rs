//! What a run of register accesses does to the hardware, whatever their order and repetition.

use std::collections::BTreeMap;

/// The block (`aie`, `npi`, `cdma` or `pl_dma`), the offset in it and the value.
pub(crate) type Access = (String, u64, u32);

pub(crate) const COLUMN: u64 = 1 << 23;
const TILE: u64 = 1 << 18;

/// The stores that open (1) or close (0) the protected registers.
pub(crate) fn protection(open: u32) -> [(u64, u32); 3] {
    [(0xC, 0xF9E8_D7C6), (0x200, open), (0xC, 0)]
}

/// A descriptor as it was when a shim channel was given it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Task {
    /// The address of the channel's start queue.
    pub(crate) queue: u64,
    pub(crate) descriptor: u32,
    pub(crate) words: [u32; 5],
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Effects {
    pub(crate) tasks: Vec<Task>,
    /// The array's registers that were written and do not end as zero.
    pub(crate) registers: BTreeMap<u64, u32>,
    /// The lock requests, and the reads of data memory. Repeats count once.
    pub(crate) requests: Vec<u64>,
    pub(crate) npi: Vec<(u64, u32)>,
    pub(crate) shims_reset: Vec<u64>,
    pub(crate) columns_reset: Vec<u64>,
    /// The shims that were told to block bus errors.
    pub(crate) errors_blocked: Vec<u64>,
    /// Target, source and bytes.
    pub(crate) copies: Vec<[u64; 3]>,
    /// Address and bytes.
    pub(crate) pl_transfers: Vec<(u64, u32)>,
}

impl Effects {
    pub(crate) fn of(writes: &[Access], reads: &[Access], copies: Vec<[u64; 3]>) -> Self {
        let mut effects = Self { copies, ..Self::default() };
        let mut pl_address = 0;
        for (block, offset, value) in writes {
            match (block.as_str(), offset) {
                ("aie", _) => effects.write_array(*offset, *value),
                ("npi", _) => effects.write_npi(*offset, *value),
                ("pl_dma", 0x18) => pl_address = u64::from(*value),
                ("pl_dma", 0x1C) => pl_address |= u64::from(*value) << 32,
                ("pl_dma", 0x28) => effects.pl_transfers.push((pl_address, *value)),
                _ => {}
            }
        }
        effects.registers.retain(|_, value| *value != 0);
        let counts = |offset: u64| matches!(offset % TILE, ..0x8000 | 0x1_E000..0x1_E800);
        let requests = reads.iter().filter(|(block, offset, _)| block == "aie" && counts(*offset));
        effects.requests = requests.map(|read| read.1).collect();
        effects.requests.dedup();
        effects
    }

    fn register(&self, address: u64) -> u32 {
        self.registers.get(&address).copied().unwrap_or(0)
    }

    fn write_array(&mut self, address: u64, value: u32) {
        let shim = address / COLUMN * COLUMN;
        match address - shim {
            0x1_D144 | 0x1_D14C | 0x1_D154 | 0x1_D15C => {
                let start = shim + 0x1_D000 + 0x14 * u64::from(value);
                let words = [0, 4, 8, 12, 16].map(|word| self.register(start + word));
                return self.tasks.push(Task { queue: address, descriptor: value, words });
            }
            0x3_6048 if value == 0 && self.register(address) == 1 => {
                self.columns_reset.push(address / COLUMN);
            }
            0x1_E020 if value == 0b1100 => {
                assert_eq!(self.npi.last_chunk(), Some(&protection(1)), "it is protected");
                return self.errors_blocked.push(address / COLUMN);
            }
            _ => {}
        }
        self.registers.insert(address, value);
    }

    fn write_npi(&mut self, offset: u64, value: u32) {
        self.npi.push((offset, value));
        if offset == 4 && value & 1 << 27 != 0 {
            let enabled = (0..50).filter(|col| self.register(col * COLUMN + 0x3_604C) == 1);
            self.shims_reset.extend(enabled.collect::<Vec<_>>());
        }
    }
}
