//! Sharing a row of objects among copies of one kernel, each with ports of its own.

use aie_hal::mem::Element;
use aie_hal::tile::TileKind;
use aie_program::Typed;
use aie_program::graph::{Code, Graph};

use crate::{Buffer, Bytes, Pattern, Result};

/// More copies than this would take much of a large array, to wait for the same memory.
const MAX_LANES: usize = 16;
/// A lane has a multiple of so many objects, so that its results start where any shim can.
const SHARE_UNIT: usize = 4;

/// One input.
pub(super) struct Source<T: Element> {
    pub(super) whole: Buffer<T>,
    /// The last object, if `whole` ends within it.
    pub(super) last: Option<Buffer<T>>,
}

impl<T: Element> Source<T> {
    /// `buffer` as objects of `len`, with `filler` after its end.
    pub(super) fn filled(buffer: &Buffer<T>, len: usize, filler: T) -> Result<Self> {
        let (rest, mut last) = (buffer.len() % len, vec![filler; len]);
        if rest == 0 {
            return Ok(Self { whole: buffer.slice(..)?, last: None });
        }
        buffer.read(buffer.len() - rest, &mut last[..rest])?;
        Ok(Self { whole: buffer.slice(..)?, last: Some(buffer.device().pool().copy_from(&last)?) })
    }
}

/// The firings of all copies together. Sizes count elements.
pub(super) struct Lanes {
    pub(super) objects: usize,
    /// What a firing reads of each input, and how far on the next one starts.
    pub(super) read: usize,
    pub(super) step: usize,
    pub(super) written: usize,
}

impl Lanes {
    /// All that `code` writes. Its arguments are `sources`, of which there is at least one, any
    /// `weights`, and its output.
    pub(super) fn run<T: Typed + Element, U: Typed + Element>(
        &self,
        sources: &[Source<T>],
        code: &Code,
        constants: &[(&str, i32)],
        weights: &[i8],
    ) -> Result<Buffer<U>> {
        let (device, mut graph) = (sources[0].whole.device(), Graph::new());
        let chip = device.info().chip;
        let ports = chip.shim_dma_columns().count() * usize::from(chip.channels(TileKind::ShimNoc));
        let most = (ports / sources.len()).clamp(1, MAX_LANES);
        let share = self.objects.div_ceil(most).next_multiple_of(SHARE_UNIT);
        let shares =
            (0..self.objects).step_by(share).map(|first| first..self.objects.min(first + share));
        let weights = (!weights.is_empty()).then(|| graph.parameter("weights", weights));
        for lane in 0..shares.len() {
            let input = |n| graph.input::<T>(&format!("x{n}[{lane}]"), self.read);
            let inputs = Vec::from_iter((0..sources.len()).map(input));
            let y = graph.fifo::<U>(&format!("y[{lane}]"), self.written);
            let node = graph.kernel(&format!("lane[{lane}]"), code);
            let node = inputs.into_iter().fold(node, |node, x| node.reads(x));
            let node = weights.into_iter().fold(node, |node, weights| node.takes(weights));
            constants
                .iter()
                .fold(node.writes(y), |node, &(name, value)| node.constant(name, value));
            graph.output(&format!("y[{lane}]"), y);
        }

        let design = device.load(&graph.build(chip)?)?;
        let output = device.pool().alloc::<U>(self.objects * self.written)?;
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for (lane, share) in shares.enumerate() {
            for (n, Source { whole, last }) in sources.iter().enumerate() {
                let port = design.port(&format!("x{n}[{lane}]"))?;
                let last = last.as_ref().filter(|_| share.end == self.objects);
                if let count @ 1.. = share.len() - last.iter().len() {
                    let objects = Pattern::of::<T>(&[count, self.read], &[self.step, 1])?;
                    let start = Bytes((share.start * self.step * size_of::<T>()) as u64);
                    sends.push(whole.slice(..)?.to(port).with_pattern(objects.offset_by(start)?));
                }
                sends
                    .extend(last.map(|last| last.slice(..)).transpose()?.map(|last| last.to(port)));
            }
            let own = output.slice(share.start * self.written..share.end * self.written)?;
            receives.push(own.from(design.port(&format!("y[{lane}]"))?));
        }
        design.submit((sends, receives))?.wait(device.timeout())?;
        Ok(output)
    }
}
