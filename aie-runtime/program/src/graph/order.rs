//! The order in which a block leaves its memory, as descriptors or as a core's loops.

use std::fmt::Write;

use aie_hal::Bytes;
use aie_hal::pattern::{Pattern, Piece};
use aie_hal::tile::{Address, Description, Descriptor, TileKind};

use super::Code;
use crate::dialect::Dialect;

/// The registers that count a core's loops. `r8` is the address, and `r7` is scratch.
const COUNTERS: [u8; 14] = [0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14, 15];

/// Loops over a block. Sizes and strides are in bytes.
#[derive(Clone, Debug)]
pub(super) struct Order {
    /// How often all the rest is done.
    pub(super) repeats: usize,
    /// Each count and stride, outermost first.
    loops: Vec<(usize, usize)>,
    /// The consecutive bytes within the innermost.
    run: usize,
    pattern: Box<Pattern>,
}

impl Order {
    pub(super) fn new(element: usize, sizes: &[usize], strides: &[usize]) -> Result<Self, String> {
        let pattern = |sizes, strides| {
            Pattern::new(Bytes(element as u64), sizes, strides).map_err(|error| error.to_string())
        };
        let all = pattern(sizes, strides)?;
        if u32::try_from(all.size().0.max(all.extent().0)).is_err() {
            return Err("its loops move or reach 4 GiB or more".into());
        }
        let all = || sizes.iter().copied().zip(strides.iter().copied());
        let outer = all().take_while(|&(count, stride)| count == 1 || stride == 0).count();
        let loops = all().skip(outer).filter(|&(count, _)| count > 1);
        let mut loops = Vec::from_iter(loops.map(|(count, stride)| (count, stride * element)));
        let mut run = element;
        while let Some((count, _)) = loops.pop_if(|(_, stride)| *stride == run) {
            run *= count;
        }
        let pattern = pattern(&sizes[outer..], &strides[outer..])?.into();
        Ok(Self { repeats: sizes[..outer].iter().product(), loops, run, pattern })
    }

    /// The bytes of one repeat.
    pub(super) fn size(&self) -> usize {
        self.pattern.size().0 as usize
    }

    /// The bytes of all repeats.
    pub(super) fn sent(&self) -> usize {
        self.size() * self.repeats
    }

    /// How far into the block it reaches.
    pub(super) fn extent(&self) -> usize {
        self.pattern.extent().0 as usize
    }

    pub(super) fn is_linear(&self) -> bool {
        self.loops.is_empty()
    }

    /// One repeat as descriptors for a buffer at address 0, if a tile of `kind` has so many.
    pub(super) fn descriptors(
        &self,
        chip: &'static Description,
        kind: TileKind,
    ) -> Option<Vec<Descriptor>> {
        // What suits the last place in a memory suits every other.
        let last = chip.data_memory(kind).0.checked_sub(self.pattern.extent().0)? / 4 * 4;
        let pieces = self.pattern.tasks(chip, kind, Address::Local(Bytes(last))).ok()?;
        // A chain cannot repeat a descriptor, so each run is one of its own.
        let runs = |Piece { descriptor, runs, .. }| {
            (0..u64::from(runs)).map(move |run| {
                let step = |it: aie_hal::tile::Iteration| {
                    run % u64::from(it.wrap) * 4 * u64::from(it.stride)
                };
                let address =
                    descriptor.address.raw() - last + descriptor.iteration.map_or(0, step);
                let mut single = descriptor;
                (single.address, single.iteration) = (Address::Local(Bytes(address)), None);
                single
            })
        };
        let most = usize::from(chip.descriptors(kind));
        Some(Vec::from_iter(pieces.flat_map(runs).take(most + 1))).filter(|all| all.len() <= most)
    }

    /// A kernel that copies one repeat from its first argument to its second, if a tile could hold
    /// them.
    pub(super) fn code(&self, chip: &Description) -> Option<Code> {
        let memory = chip.data_memory(TileKind::Core).0 as usize;
        if self.size().max(self.extent()) > memory || self.loops.len() > COUNTERS.len() {
            return None;
        }
        let Dialect { wide, branch_unless_zero, .. } = Dialect::of(chip.generation());
        let steps = self.loops.iter().fold(self.run | 4, |bits, (_, stride)| bits | stride);
        let (unit, mut source) = (1 << steps.trailing_zeros(), String::from("mov r8, p0\n"));
        let loops = self.loops.iter().zip(COUNTERS);
        for ((count, _), n) in loops.clone() {
            let _ = writeln!(source, "{wide} r{n}, #{count}\nagain{n}:");
        }
        // What AIE1 adds to a pointer after a narrow access is not documented.
        let copy = match unit {
            4 => "lda r7, [p0], #4\nst r7, [p1], #4".into(),
            _ => format!(
                "lda.s{bits} r7, [p0]\nst.s{bits} r7, [p1]\n\
                 mov r7, p0\nadd r7, r7, #{unit}\nmov p0, r7\n\
                 mov r7, p1\nadd r7, r7, #{unit}\nmov p1, r7",
                bits = 8 * unit
            ),
        };
        let _ = writeln!(source, "mov p0, r8\n{wide} r7, #{}\nmov lc, r7", self.run / unit);
        let _ = writeln!(source, ".loop\n{copy}\n.endloop");
        for ((count, stride), n) in loops.rev() {
            let _ = writeln!(source, "{wide} r7, #{stride}\nadd r8, r8, r7\nadd r{n}, r{n}, #-1");
            let _ = writeln!(source, "{branch_unless_zero} r{n}, #again{n}");
            let _ = writeln!(source, "{wide} r7, #{}\nsub r8, r8, r7", count * stride);
        }
        Some(Code::assembly(&source))
    }
}
