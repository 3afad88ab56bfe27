//! Which kernels count their firings, and which must be held back until a job asks for them.

use std::collections::VecDeque;

use super::Graph;
use super::check::Ends;
use super::code::Body;
use super::node::{Argument, KernelSpec};

/// What a kernel's loop does so that the host can change its values between two jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Pacing {
    /// Nothing: the host has nothing to change, or the loop is not ours.
    #[default]
    Free,
    /// It counts firings. Its inputs keep it in step with the jobs.
    Counted,
    /// It counts firings, and waits at a gate before each.
    Gated,
}

impl Pacing {
    pub(super) fn of(kernel: &KernelSpec, has_data: bool, runs_ahead: bool) -> Self {
        let has_values = has_data || kernel.arguments.iter().any(|it| it.fifo().is_none());
        match has_values && !matches!(*kernel.code.0, Body::External(_)) {
            false => Self::Free,
            true if runs_ahead => Self::Gated,
            true => Self::Counted,
        }
    }
}

/// How far each kernel and FIFO gets with nothing from some inputs, in firings and in objects.
/// `None` for those that wait for none of them.
pub(super) struct Leads {
    pub(super) kernels: Vec<Option<u64>>,
    pub(super) fifos: Vec<Option<u64>>,
}

impl Graph {
    /// For each kernel, whether it could fire before any job has sent anything.
    pub(super) fn runs_ahead(&self, ends: &[Ends]) -> Vec<bool> {
        let inputs = (0..ends.len()).filter(|&fifo| self.fifos[fifo].from_host);
        self.leads(ends, inputs).kernels.into_iter().map(|lead| lead != Some(0)).collect()
    }

    /// The shortest ways from `inputs`, where each delay adds its length.
    pub(super) fn leads(&self, ends: &[Ends], inputs: impl IntoIterator<Item = usize>) -> Leads {
        let (mut kernels, mut fifos) = (vec![None; self.kernels.len()], vec![None; ends.len()]);
        let lower = |known: &mut Option<u64>, lead| {
            let is_lower = known.is_none_or(|known| lead < known);
            if is_lower {
                *known = Some(lead);
            }
            is_lower
        };
        let mut open = VecDeque::from_iter(inputs.into_iter().map(|fifo| (fifo, 0u64)));
        open.iter().for_each(|&(fifo, _)| fifos[fifo] = Some(0));
        while let Some((fifo, objects)) = open.pop_front() {
            if fifos[fifo] != Some(objects) {
                continue;
            }
            for &reader in &ends[fifo].readers {
                let Argument::Read { delay, firings, batch, stencil, .. } = self.argument(reader)
                else {
                    continue;
                };
                let batches = objects.saturating_add(delay.into()) / u64::from(batch);
                let batches = stencil.map_or(batches, |stencil| stencil.firings(batches));
                let lead = batches.saturating_mul(firings.into());
                if !lower(&mut kernels[reader.kernel], lead) {
                    continue;
                }
                for argument in &self.kernels[reader.kernel].arguments {
                    let objects = lead / u64::from(argument.firings());
                    if let Argument::Write { fifo, .. } = *argument
                        && lower(&mut fifos[fifo], objects)
                    {
                        open.push_back((fifo, objects));
                    }
                }
            }
        }
        Leads { kernels, fifos }
    }
}
