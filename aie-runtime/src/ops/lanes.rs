//! Sharing a row of objects among copies of one kernel, each with ports of its own.

use std::ops::Range;

use aie_hal::mem::Element;
use aie_hal::tile::TileKind;
use aie_program::Typed;
use aie_program::graph::{Code, Graph};

use crate::{Buffer, Bytes, Pattern, Result, ShimPort, Transfer};

/// More copies than this would take much of a large array, to wait for the same memory.
const MAX_LANES: usize = 16;
/// A lane has a multiple of so many objects, so that its results start where any shim can.
const SHARE_UNIT: usize = 4;

/// One input: so many of `filler`, then `whole`, and then `filler` for ever.
pub(super) struct Source<'a, T: Element> {
    pub(super) lead: usize,
    pub(super) whole: &'a Buffer<T>,
    pub(super) filler: T,
}

impl<T: Element> Source<'_, T> {
    /// A copy of the `len` elements from `start` on.
    fn object(&self, start: usize, len: usize) -> Result<Buffer<T>> {
        let device = self.whole.device();
        let object = device.pool().copy_from(&vec![self.filler; len])?;
        let (first, end) = (start.max(self.lead), (start + len).min(self.lead + self.whole.len()));
        if first < end {
            let own = self.whole.slice(first - self.lead..end - self.lead)?;
            let place = object.slice(first - start..end - start)?;
            device.queue().copy(&own, &place)?.wait(device.timeout())?;
        }
        Ok(object)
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
        sources: &[Source<'_, T>],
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
        let wholes: Vec<_> =
            sources.iter().map(|it| super::aligned(it.whole)).collect::<Result<_>>()?;
        for (lane, share) in shares.enumerate() {
            for (n, (source, whole)) in sources.iter().zip(&wholes).enumerate() {
                let port = design.port(&format!("x{n}[{lane}]"))?;
                sends.extend(self.sends(&Source { whole, ..*source }, share.clone(), port)?);
            }
            let own = output.slice(share.start * self.written..share.end * self.written)?;
            receives.push(own.from(design.port(&format!("y[{lane}]"))?));
        }
        let bytes = self.objects * self.read * sources.len() * size_of::<T>();
        design.submit((sends, receives))?.wait(super::deadline(device, bytes as u64))?;
        Ok(output)
    }

    /// The transfers of `objects`. Only those that reach past an end of the source are copied.
    fn sends<T: Element>(
        &self,
        source @ &Source { lead, whole, .. }: &Source<'_, T>,
        mut objects: Range<usize>,
        port: ShimPort,
    ) -> Result<Vec<Transfer<T>>> {
        let is_inside =
            |n: &usize| n * self.step >= lead && n * self.step + self.read <= lead + whole.len();
        let mut sends = Vec::new();
        while !objects.is_empty() {
            let (start, count) =
                (objects.start * self.step, objects.clone().take_while(is_inside).count());
            objects.start += count.max(1);
            sends.push(match count {
                0 => source.object(start, self.read)?.to(port),
                _ => {
                    let run = Pattern::of::<T>(&[count, self.read], &[self.step, 1])?;
                    let start = Bytes(((start - lead) * size_of::<T>()) as u64);
                    whole.slice(..)?.to(port).with_pattern(run.offset_by(start)?)
                }
            });
        }
        Ok(sends)
    }
}
