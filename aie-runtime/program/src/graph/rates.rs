//! How many objects each FIFO carries in a *round*: the least work after which every kernel has
//! let go of all that it holds.

use super::check::Ends;
use super::node::{Argument, KernelSpec};
use super::{Graph, GraphError, Result};

/// The most firings of one kernel in a frame: what a core can load in one instruction.
const MAX_FRAME_FIRINGS: u64 = (1 << 20) - 1;

impl KernelSpec {
    /// Its firings in a round.
    pub(super) fn rate(&self, ends: &[Ends]) -> u32 {
        let rate = |(fifo, argument): (usize, Argument)| {
            ends[fifo].rate / argument.batch() * argument.firings()
        };
        self.streams().next().map_or(1, rate)
    }

    /// Each argument that is a FIFO, with its number.
    fn streams(&self) -> impl Iterator<Item = (usize, Argument)> {
        self.arguments.iter().filter_map(|&argument| Some((argument.fifo()?, argument)))
    }
}

impl Graph {
    /// Sets each FIFO's `rate` and `component`.
    pub(super) fn balance(&self, ends: &mut [Ends]) -> Result<()> {
        let mut is_seen = vec![false; self.kernels.len()];
        for first in 0..ends.len() {
            if ends[first].rate != 0 {
                continue;
            }
            ends[first].rate = 1;
            let (mut component, mut fastest, mut next) = (vec![first], 1, 0);
            while let Some(&fifo) = component.get(next) {
                next += 1;
                ends[fifo].component = first;
                let terminals = ends[fifo].writer.iter().chain(&ends[fifo].readers);
                for terminal in Vec::from_iter(terminals.copied()) {
                    if !std::mem::replace(&mut is_seen[terminal.kernel], true) {
                        let entrance = (fifo, self.argument(terminal));
                        self.spread(terminal.kernel, entrance, ends, &mut component, &mut fastest)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives all FIFOs of `kernel` the rates that follow from that of `known`. `fastest` is the most
    /// firings of any kernel, or objects of any FIFO, of the component so far.
    fn spread(
        &self,
        kernel: usize,
        (known, entrance): (usize, Argument),
        ends: &mut [Ends],
        component: &mut Vec<usize>,
        fastest: &mut u64,
    ) -> Result<()> {
        let spec = &self.kernels[kernel];
        // Makes the round long enough for `count`, which grows with it, to be a multiple of `unit`.
        let mut lengthen = |count: u64, unit: u32, ends: &mut [Ends], component: &[usize]| {
            let scale = u64::from(unit) / gcd(count, unit.into());
            *fastest = scale.saturating_mul(count.max(*fastest));
            if fastest.saturating_mul(self.frame.unwrap_or(1).into()) > MAX_FRAME_FIRINGS {
                let cause = format!("a frame would be more than {MAX_FRAME_FIRINGS} firings");
                return Err(GraphError::invalid(&spec.name, cause));
            }
            if scale != 1 {
                component.iter().for_each(|&other| ends[other].rate *= scale as u32);
            }
            Ok(count * scale / u64::from(unit))
        };
        let rate = |ends: &[Ends]| {
            u64::from(ends[known].rate / entrance.batch()) * u64::from(entrance.firings())
        };
        lengthen(ends[known].rate.into(), entrance.batch(), ends, component)?;
        lengthen(rate(ends), spec.period, ends, component)?;
        for (fifo, argument) in spec.streams() {
            let batches = lengthen(rate(ends), argument.firings(), ends, component)?;
            let wanted =
                lengthen(batches * u64::from(argument.batch()), 1, ends, component)? as u32;
            if ends[fifo].rate == 0 {
                ends[fifo].rate = wanted;
                component.push(fifo);
            } else if ends[fifo].rate != wanted {
                let cause = format!(
                    "it moves objects of `{}` and `{}` at {}, and the rest of the graph at {}",
                    self.fifos[known].name,
                    self.fifos[fifo].name,
                    ratio(ends[known].rate, wanted),
                    ratio(ends[known].rate, ends[fifo].rate),
                );
                return Err(GraphError::invalid(&spec.name, cause));
            }
        }
        Ok(())
    }
}

pub(super) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn ratio(a: u32, b: u32) -> String {
    let common = gcd(a.into(), b.into()) as u32;
    format!("{} to {}", a / common, b / common)
}
