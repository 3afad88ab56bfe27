//! Fill and copy packets against a plain byte model, on a board whose copy engine is slow, takes
//! small blocks and checks the contract of `CopyEngine::start`.

use std::cell::{Cell, RefCell};
use std::task::Poll;

use aie_firmware::{Activity, Board, CopyEngine, Processor};
use aie_hal::aql::command::{
    Cancel, Command, CopyBytes, CopyPlanned, Fill, FillPattern, Hello, Plan, SetTiming,
};
use aie_hal::aql::{MappedQueue, Packet, PoolSignal, Ring, Signal, Status, bram};
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::image::{Layout, Shape, StridedCopy, Strides, Tiling};
use aie_hal::mem::{FixedTable, MappedPool, View};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, DeviceAddr, HostAddr, RegAddr};
use proptest::prelude::*;

/// DRAM holds the data, then a plan, then signals.
const DATA: usize = 0x8000;
const SIGNALS: usize = DATA + 0x100;

#[repr(align(4096))]
struct Pages<const N: usize>([u8; N]);

struct StrictBoard<'a> {
    dram: View<'a>,
    bram: View<'a>,
    /// The block in progress: its target, its source and the polls that it has yet to take.
    block: Cell<Option<(View<'a>, View<'a>, u32)>>,
    bytes_by_engine: Cell<usize>,
}

impl<'a> StrictBoard<'a> {
    fn find(&self, address: DeviceAddr, len: usize) -> Option<View<'a>> {
        self.dram.slice(address.offset_from(bram::DRAM_BASE)?.0 as usize, len).ok()
    }
}

struct NoArray;

impl Bus for NoArray {
    fn write(&self, _: RegAddr, _: u32) -> Result<(), BusError> {
        Ok(())
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for NoArray {
    fn read(&self, _: RegAddr) -> Result<u32, BusError> {
        Ok(0)
    }
}

impl Board for StrictBoard<'_> {
    fn array(&self) -> impl ReadBus {
        NoArray
    }

    fn bram(&self) -> View<'_> {
        self.bram
    }

    fn dram(&self) -> View<'_> {
        self.dram
    }

    fn ticks(&self) -> u64 {
        1 + self.bytes_by_engine.get() as u64
    }

    fn ticks_per_second(&self) -> u64 {
        1 << 30
    }

    fn write_npi(&self, _: u32, _: u32) {}

    fn copy_engine(&self) -> Option<&dyn CopyEngine> {
        Some(self)
    }
}

impl CopyEngine for StrictBoard<'_> {
    fn limit(&self) -> u32 {
        2047
    }

    fn start(&self, target: DeviceAddr, source: DeviceAddr, bytes: u32) {
        assert!((target.0 | source.0 | u64::from(bytes)).is_multiple_of(4), "misaligned");
        assert!((1..=self.limit()).contains(&bytes));
        assert!(target.0.abs_diff(source.0) >= bytes.into(), "overlapping");
        let [target, source] = [target, source].map(|at| self.find(at, bytes as usize).unwrap());
        assert!(self.block.replace(Some((target, source, bytes / 4 % 3))).is_none(), "busy");
    }

    fn poll(&self) -> Poll<Result<(), Status>> {
        let (target, source, polls) = self.block.take().unwrap();
        if polls > 0 {
            self.block.set(Some((target, source, polls - 1)));
            return Poll::Pending;
        }
        target.write(0, &bytes_of(source)).unwrap();
        self.bytes_by_engine.update(|bytes| bytes + source.len());
        Poll::Ready(Ok(()))
    }

    fn stop(&self) {
        self.block.set(None);
    }
}

fn bytes_of(view: View<'_>) -> Vec<u8> {
    let mut bytes = vec![0; view.len()];
    view.read(0, &mut bytes).unwrap();
    bytes
}

fn noise() -> Vec<u8> {
    (0..DATA as u32).map(|n| (n.wrapping_mul(0x9E37_79B1) >> 24) as u8).collect()
}

type Pool<'a> = MappedPool<'a, FixedTable<16>>;

/// A host that uses only what `no_std` code has.
struct Host<'a> {
    board: StrictBoard<'a>,
    processor: RefCell<Processor>,
    rings: [Ring<MappedQueue<'a>>; 2],
    signals: Pool<'a>,
}

impl<'a> Host<'a> {
    fn with<T>(test: impl FnOnce(&Host<'_>) -> T) -> T {
        let (mut dram, mut bram) = (Pages([0; SIGNALS + 0x400]), Pages([0; bram::SIZE]));
        let (dram, bram) = (View::from_mut(&mut dram.0), View::from_mut(&mut bram.0));
        let board = StrictBoard { dram, bram, block: None.into(), bytes_by_engine: 0.into() };
        let mut processor = Processor::new();
        processor.boot(&board).unwrap();
        dram.write(0, &noise()).unwrap();
        let rings = [1, 2].map(|n| Ring::new(MappedQueue::open(bram, dram, n).unwrap()).unwrap());
        let signals = MappedPool::new(dram.slice(SIGNALS, 0x400).unwrap());
        test(&Host { board, processor: processor.into(), rings, signals })
    }

    fn at(&self, offset: usize) -> HostAddr {
        HostAddr(self.board.dram.address().0 + offset as u64)
    }

    fn fill(&self, at: usize, len: usize, pattern: impl Into<FillPattern>) -> Packet {
        Fill { target: self.at(at), len: Bytes(len as u64), pattern: pattern.into() }.packet()
    }

    fn copy(&self, from: usize, to: usize, len: usize) -> Packet {
        CopyBytes { target: self.at(to), source: self.at(from), len: Bytes(len as u64) }.packet()
    }

    fn planned(&self, from: usize, to: usize, plan: [u8; Plan::BYTES]) -> Packet {
        self.board.dram.write(DATA, &plan).unwrap();
        CopyPlanned { target: self.at(to), source: self.at(from), plan: self.at(DATA) }.packet()
    }

    fn submit(&self, ring: usize, packets: &[Packet]) -> PoolSignal<&Pool<'a>> {
        let signal = PoolSignal::new(&self.signals, packets.len() as i64).unwrap();
        let mut slots = self.rings[ring].reserve(packets.len(), NoWait).unwrap();
        for packet in packets {
            slots.push(packet.with_completion(signal.handle())).unwrap();
        }
        slots.publish();
        signal
    }

    fn step(&self) -> Activity {
        self.processor.borrow_mut().step(&self.board)
    }

    fn finish(&self, signal: &impl Signal) -> Status {
        while signal.load() != 0 {
            assert_ne!(self.step(), Activity::Idle);
        }
        signal.status()
    }

    fn run(&self, packets: &[Packet]) -> Status {
        self.finish(&self.submit(0, packets))
    }

    fn data(&self) -> Vec<u8> {
        bytes_of(self.board.dram.slice(0, DATA).unwrap())
    }
}

/// Lengths around each threshold: a word, the smallest block, the seed, a chunk, the largest block.
fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![0..20usize, 110..150usize, 500..720usize, 1000..1050usize, 0..7000usize]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(384))]

    #[test]
    fn a_fill_repeats_its_pattern_over_exactly_its_range(
        at in 0..200usize, len in lengths(), bytes: [u8; 8], width_bits in 0..4u32,
    ) {
        let value = u64::from_le_bytes(bytes);
        let patterns: [FillPattern; 4] =
            [(value as u8).into(), (value as u16).into(), (value as u32).into(), value.into()];
        let mut expected = noise();
        for n in 0..len {
            expected[at + n] = bytes[n % (1 << width_bits)];
        }
        Host::with(|host| {
            assert_eq!(host.run(&[host.fill(at, len, patterns[width_bits as usize])]), Status::OK);
            assert!(host.data() == expected);
            assert!(len - host.board.bytes_by_engine.get() < 64 + 512 + 128);
        });
    }

    #[test]
    fn a_copy_is_a_memmove(
        at in 0..70usize, distance in lengths(), whole_words: bool, len in lengths(), down: bool,
    ) {
        let distance = if whole_words { distance / 4 * 4 } else { distance };
        let (from, to) = if down { (at + distance, at) } else { (at, at + distance) };
        let mut expected = noise();
        expected.copy_within(from..from + len, to);
        Host::with(|host| {
            assert_eq!(host.run(&[host.copy(from, to, len)]), Status::OK);
            assert!(host.data() == expected);
            let by_cpu = len - host.board.bytes_by_engine.get();
            assert!(!whole_words || distance < 128 || by_cpu < 4 + 128);
        });
    }

    #[test]
    fn a_region_copy_moves_its_rows_and_no_other_byte(
        (row, rows, slices) in (1..400usize, 1..5usize, 1..4usize),
        sides in [(0..300usize, 0..9usize, 0..9usize), (0..300usize, 0..9usize, 0..9usize)],
        in_place: bool,
    ) {
        let sides = [0, 1].map(|n| {
            let (_, row_gap, slice_gap) = sides[if in_place { 0 } else { n }];
            [sides[n].0, row + row_gap, (row + row_gap) * rows + slice_gap]
        });
        let bases = [0, if in_place { 0 } else { DATA / 2 }];
        let (old, mut expected) = (noise(), noise());
        for (y, z) in (0..rows).flat_map(|y| (0..slices).map(move |z| (y, z))) {
            let [from, to] = [0, 1].map(|n| bases[n] + sides[n][0] + y * sides[n][1] + z * sides[n][2]);
            expected[to..to + row].copy_from_slice(&old[from..from + row]);
        }
        let [source, target] = sides.map(|side| {
            let [offset, row_pitch, slice_pitch] = side.map(|n| Bytes(n as u64));
            Strides { offset, row_pitch, slice_pitch }
        });
        let copy = StridedCopy::new(source, target, Bytes(row as u64), rows as u32, slices as u32);
        let plan = Plan::Region(copy.unwrap()).to_bytes();
        Host::with(|host| {
            assert_eq!(host.run(&[host.planned(bases[0], bases[1], plan)]), Status::OK);
            assert!(host.data() == expected);
        });
    }
}

#[test]
fn bad_operands_fail_before_any_byte_is_written() {
    let layout = Layout::packed("r:u8".parse().unwrap(), Shape::D2 { width: 64, height: 64 });
    let layout = layout.unwrap();
    let gather = Plan::Gather(Tiling::new(&layout, layout.region(), [8, 8]).unwrap()).to_bytes();
    Host::with(|host| {
        let end = host.board.dram.len();
        assert_eq!(host.run(&[host.fill(0, end + 1, 0u8)]), Status::BAD_ADDRESS);
        assert_eq!(host.run(&[host.fill(8, usize::MAX, 0u8)]), Status::BAD_ADDRESS);
        assert_eq!(host.run(&[host.copy(end - 8, 0, 9)]), Status::BAD_ADDRESS);
        assert_eq!(host.run(&[host.copy(0, end - 8, 9)]), Status::BAD_ADDRESS);
        assert_eq!(host.run(&[host.planned(0, 4096, [0xFF; _])]), Status::MALFORMED);
        assert_eq!(host.run(&[host.planned(0, 4095, gather)]), Status::BAD_ARGUMENT);
        assert_eq!(host.run(&[host.planned(0, end - 4095, gather)]), Status::BAD_ADDRESS);
        assert_eq!(host.run(&[host.planned(end - 4095, 0, gather)]), Status::BAD_ADDRESS);

        let chained = [host.fill(0, end + 1, 0u8), host.fill(0, 8, 0u8).with_barrier()];
        assert_eq!(host.run(&chained), Status::BAD_ADDRESS);
        assert!(host.data() == noise());
    });
}

#[test]
fn a_long_operation_lets_other_queues_run_and_share_the_engine() {
    for source in [0, 1] {
        Host::with(|host| {
            let mut expected = noise();
            expected.copy_within(source..source + 0x7000, 0x400);
            expected[0x7800..].fill(7);
            let long = host.submit(0, &[host.copy(source, 0x400, 0x7000)]);
            let quick = host.submit(1, &[Hello { value: 0 }.packet()]);
            let other = host.submit(1, &[host.fill(0x7800, 0x800, 7u8)]);
            assert_eq!((host.finish(&quick), long.load()), (Status::OK, 1));
            assert_eq!([host.finish(&other), host.finish(&long)], [Status::OK; 2]);
            assert!(host.data() == expected);
        });
    }
}

#[test]
fn a_cancelled_operation_stops_and_frees_the_engine() {
    Host::with(|host| {
        let long = host.submit(0, &[host.fill(0, DATA, 0u8)]);
        while host.board.block.get().is_none() {
            host.step();
        }
        let cancel = host.submit(1, &[Cancel::all(1).packet()]);
        assert_eq!([host.finish(&cancel), long.status()], [Status::OK, Status::CANCELLED]);
        assert_eq!(host.data()[DATA / 2..], noise()[DATA / 2..]);
        assert_eq!(host.run(&[host.fill(0, DATA, 1u8)]), Status::OK);
        assert!(host.data() == [1; DATA]);
    });
}

#[test]
fn timed_operations_carry_ticks_that_do_not_overlap() {
    Host::with(|host| {
        assert_eq!(host.run(&[SetTiming { on: true }.packet()]), Status::OK);
        let first = host.submit(0, &[host.copy(0, 0x2000, 0x1000)]);
        let second = host.submit(0, &[host.copy(0x2000, 0, 0x400)]);
        assert_eq!(host.finish(&second), Status::OK);
        // This board's clock counts the bytes that its engine has moved.
        assert_eq!([first.ticks(), second.ticks()], [Some(1..0x1001), Some(0x1001..0x1401)]);
    });
}
