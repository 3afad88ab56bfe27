//! The least that a board can be: DRAM at an address of its own, no DMA engines, and a table of
//! registers for an array.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use aie_firmware::{Activity, Board, BootError, Call, Processor, Status, Turn};
use aie_hal::aql::command::{
    Airbin, AirbinEntry, Channel, Command, CopyBytes, FIRST_USER_FUNCTION, Fill, NdMemcpy,
    ReadRegister, SetHeap, Translate, WriteRegister,
};
use aie_hal::aql::{
    AgentDispatch, CallError, Caller, MappedQueue, NdShape, Packet, PoolSignal, Ring, SignalHandle,
    bram,
};
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::{FixedTable, MappedPool, View};
use aie_hal::wait::{NoWait, While};
use aie_hal::{Bytes, Col, DeviceAddr, Direction, HostAddr, RegAddr, Row, TileId};

/// Packets' data lies below this offset of DRAM, and the host's signal above it.
const DATA: usize = 0x8000;

struct Plain<'a> {
    bram: View<'a>,
    dram: View<'a>,
    registers: RefCell<BTreeMap<RegAddr, u32>>,
    ticks: Cell<u64>,
    function: fn(&mut Call<'_>) -> Result<Turn, Status>,
}

impl<'a> Plain<'a> {
    fn new(bram: View<'a>, dram: View<'a>) -> Self {
        let function = |_: &mut Call<'_>| Err(Status::UNSUPPORTED);
        Self { bram, dram, registers: RefCell::default(), ticks: Cell::new(0), function }
    }
}

impl Bus for Plain<'_> {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.registers.borrow_mut().insert(address, value);
        Ok(())
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Plain<'_> {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        Ok(self.registers.borrow().get(&address).copied().unwrap_or(0))
    }
}

impl Board for Plain<'_> {
    const DRAM_BASE: DeviceAddr = DeviceAddr(0x4000_0000);

    fn array(&self) -> impl ReadBus {
        self
    }

    fn bram(&self) -> View<'_> {
        self.bram
    }

    fn dram(&self) -> View<'_> {
        self.dram
    }

    fn ticks(&self) -> u64 {
        self.ticks.get()
    }

    fn ticks_per_second(&self) -> u64 {
        8
    }

    fn write_npi(&self, _: u32, _: u32) {}

    fn user_function(&self, call: &mut Call<'_>) -> Result<Turn, Status> {
        (self.function)(call)
    }
}

struct Host<'a> {
    board: Plain<'a>,
    processor: Processor,
}

impl Host<'_> {
    fn with(test: impl FnOnce(&mut Host<'_>)) {
        let (mut bram, mut dram) = (vec![0; bram::SIZE / 8], vec![0; DATA / 4]);
        let board = Plain::new(View::from_words(&mut bram), View::from_words(&mut dram));
        let mut processor = Processor::new();
        processor.boot(&board).unwrap();
        test(&mut Host { board, processor });
    }

    fn at(&self, offset: usize) -> HostAddr {
        HostAddr(self.board.dram.address().0 + offset as u64)
    }

    fn publish(&self, packet: Packet) {
        let ring = Ring::new(MappedQueue::open(self.board.bram, self.board.dram, 1).unwrap());
        ring.unwrap().submit(&[packet], NoWait).unwrap();
    }

    /// Each step of the firmware takes one tick.
    fn call(&mut self, packet: Packet) -> Result<u64, Status> {
        let Self { board, processor } = self;
        let ring = Ring::new(MappedQueue::open(board.bram, board.dram, 1).unwrap()).unwrap();
        let pool = MappedPool::<FixedTable<4>>::new(board.dram.slice(DATA, DATA).unwrap());
        let mut step = While(|| {
            board.ticks.update(|ticks| ticks + 1);
            processor.step(board) != Activity::Idle
        });
        let reply = Caller::new(&ring, PoolSignal::new(&pool, 0).unwrap()).call(packet, &mut step);
        reply.map_err(|error| match error {
            CallError::Failed(status) => status,
            error => panic!("{error}"),
        })
    }

    fn call_user(&mut self, args: [u64; 4]) -> Result<u64, Status> {
        self.call(AgentDispatch::new(FIRST_USER_FUNCTION, args).into())
    }
}

#[test]
fn the_heap_is_the_boards_own_dram() {
    Host::with(|host| {
        let translate = |address| Translate { address }.packet();
        assert_eq!(host.call(translate(host.at(0x123))), Ok(0x4000_0123));
        assert_eq!(host.call(translate(host.at(2 * DATA))), Err(Status::BAD_ADDRESS));
    });
}

#[test]
fn a_caller_waits_for_register_packets_in_their_slots() {
    Host::with(|host| {
        let address = RegAddr(1 << 18);
        assert_eq!(host.call(WriteRegister { address, value: 7 }.packet()), Ok(0));
        assert_eq!(host.board.registers.borrow()[&address], 7);
        let misaligned = ReadRegister { address: RegAddr(address.0 + 1) };
        assert!(host.call(misaligned.packet()).is_err());
    });
}

#[test]
fn the_cpu_stands_in_for_a_copy_engine() {
    Host::with(|host| {
        let (pattern, len) = (0x0403_0201u32.into(), Bytes(5000));
        host.call(Fill { target: host.at(4), len, pattern }.packet()).unwrap();
        host.call(CopyBytes { target: host.at(6004), source: host.at(4), len }.packet()).unwrap();
        let mut seen = vec![0; 5008];
        host.board.dram.read(6000, &mut seen).unwrap();
        assert!(seen == [vec![0; 4], [1, 2, 3, 4].repeat(1250), vec![0; 4]].concat());

        let words: Vec<u32> = (1..=700).collect();
        let entry = AirbinEntry { offset: 64, size: 2800, address: 1 << 18 | 0x100 };
        host.board.dram.slice(0, 64).unwrap().fill(0);
        host.board.dram.write(0, &entry.to_bytes()).unwrap();
        words.iter().for_each(|&n| host.board.dram.store(60 + 4 * n as usize, n).unwrap());
        host.call(Airbin { table: host.at(0), column: Col(3) }.packet()).unwrap();
        let mut loaded = vec![0; 701];
        host.board.read_block(RegAddr(3 << 23 | 1 << 18 | 0x100), &mut loaded).unwrap();
        assert_eq!(loaded.split_last(), Some((&0, &words[..])));
    });
}

#[test]
fn a_board_with_no_pl_dma_says_so() {
    Host::with(|host| {
        let (channel, shape) = (Channel::pl(Direction::Mm2s), NdShape::linear(64));
        let transfer = NdMemcpy { channel, buffer: host.at(0), shape };
        assert_eq!(host.call(transfer.packet()), Err(Status::UNSUPPORTED));
    });
}

#[test]
fn memory_that_cannot_serve_is_refused_at_boot() {
    let mut memory = vec![0; bram::SIZE / 8 + 8];
    let memory = View::from_words(&mut memory);
    for (bram, dram, error) in [
        ((0, 4096), 0, BootError::BramSize(4096)),
        ((4, bram::SIZE), 0, BootError::BramAlignment),
        ((0, bram::SIZE), 4, BootError::DramAlignment),
    ] {
        let dram = memory.slice(bram::SIZE + 8 + dram, 8).unwrap();
        let board = Plain::new(memory.slice(bram.0, bram.1).unwrap(), dram);
        assert_eq!(Processor::new().boot(&board), Err(error));
    }
    assert!(memory.load::<u64>(0) == Ok(0));
}

#[test]
fn a_second_boot_forgets_the_packets_of_the_first() {
    Host::with(|host| {
        host.board.function = |_| Ok(Turn::Waiting);
        host.publish(AgentDispatch::new(FIRST_USER_FUNCTION, [0; 4]).into());
        host.processor.step(&host.board);
        host.processor.boot(&host.board).unwrap();
        assert_eq!(host.processor.step(&host.board), Activity::Idle);
        assert_eq!(host.call(Translate { address: host.at(0) }.packet()), Ok(0x4000_0000));
    });
}

#[test]
fn set_heap_with_a_bad_signal_leaves_the_heap_as_it_was() {
    Host::with(|host| {
        let smaller = SetHeap { base: DeviceAddr(0x4000_1000), size: Bytes(0x1000) };
        host.publish(smaller.packet().with_completion(SignalHandle(host.at(0x2000).0)));
        host.processor.step(&host.board);
        let failure = host.board.bram.load(bram::descriptor(1) + bram::descriptor::FAILURE);
        assert_eq!(failure, Ok(Status::BAD_SIGNAL.0));
        assert_eq!(host.call(Translate { address: host.at(0) }.packet()), Ok(0x4000_0000));
    });
}

#[test]
fn a_function_drives_tiles_and_passes_their_errors_on() {
    Host::with(|host| {
        host.board.function = |call| {
            let ([col, row, offset, value], array) = (call.args, call.array());
            let tile = array.tile(TileId::new(Col(col.try_into()?), Row(row.try_into()?)))?;
            tile.data_memory()?.write_word(Bytes(offset), value.try_into()?)?;
            Ok(Turn::Done)
        };
        host.call_user([3, 2, 0x40, 7]).unwrap();
        assert_eq!(host.board.read(RegAddr(3 << 23 | 2 << 18 | 0x40)), Ok(7));
        for (args, status) in [
            ([50, 2, 0, 0], Status::BAD_TILE),
            ([3, 0, 0, 0], Status::BAD_TILE),
            ([3, 2, 2, 0], Status::MISALIGNED),
            ([3, 2, 0x8000, 0], Status::BAD_ADDRESS),
            ([256 + 3, 2, 0, 0], Status::BAD_ARGUMENT),
        ] {
            assert_eq!(host.call_user(args), Err(status), "{args:?}");
        }
    });
}

#[test]
fn a_function_reaches_neither_shim_descriptors_nor_missing_tiles() {
    Host::with(|host| {
        host.board.function = |call| {
            call.array().bus().write(RegAddr(call.args[0].try_into()?), 1)?;
            Ok(Turn::Done)
        };
        let shim = 2 << 23;
        for refused in [shim | 0x1_D000, shim | 0x1_D13C, 50 << 23, shim | 9 << 18] {
            assert_eq!(host.call_user([refused, 0, 0, 0]), Err(Status::BAD_ADDRESS));
            assert_eq!(host.board.read(RegAddr(refused as u32)), Ok(0));
        }
        for allowed in [shim | 0x1_D140, shim | 1 << 18 | 0x1_D000] {
            assert_eq!(host.call_user([allowed, 0, 0, 0]), Ok(0));
        }
    });
}

#[test]
fn a_function_can_keep_a_deadline() {
    Host::with(|host| {
        host.board.ticks.set(1000);
        host.board.function = |call| {
            call.reply = call.elapsed().as_millis().try_into()?;
            let is_late = call.elapsed() > Duration::from_millis(1200);
            Ok(if is_late { Turn::Done } else { Turn::Waiting })
        };
        assert_eq!(host.call_user([0; 4]), Ok(1250));
    });
}

#[test]
fn a_call_decodes_only_as_its_own_function() {
    Host::with(|host| {
        host.board.function = |call| call.decode::<Translate>().map(|_| Turn::Done);
        assert_eq!(host.call_user([0; 4]), Err(Status::UNSUPPORTED));
    });
}
