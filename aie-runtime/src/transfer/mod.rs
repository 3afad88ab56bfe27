//! Fills and copies: one packet where the firmware has them, and done by the host elsewhere.

mod host;

use std::ops::Range;

use aie_hal::Bytes;
use aie_hal::aql::command::{Command, CopyBytes, CopyPlanned, Features, Fill, FillPattern, Plan};
use aie_hal::image::{StridedCopy, Strides};
use aie_hal::mem::Element;

use self::host::{HostCopy, HostFill};
use crate::memory::Use;
use crate::sched::Operation;
use crate::{Buffer, Error, Event, Queue, Result};

impl Queue {
    /// Sets every element of `target` to `value`, whose size must be 1, 2, 4 or 8 bytes.
    ///
    /// ```
    /// use aie_runtime::Device;
    ///
    /// let device = Device::from_env()?;
    /// let (queue, buffer) = (device.queue(), device.pool().alloc::<u16>(6)?);
    /// queue.fill(&buffer, 0)?;
    /// queue.fill(&buffer.slice(..2)?, 7)?;
    /// queue.copy(&buffer.slice(..3)?, &buffer.slice(3..)?)?;
    /// assert_eq!(buffer.to_vec()?, [7, 7, 0, 7, 7, 0]);
    /// # Ok::<(), aie_runtime::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Invalid`] for any other size, or a buffer of another device.
    pub fn fill<T: Element>(&self, target: &Buffer<T>, value: T) -> Result<Event> {
        self.fill_pattern(target, value.as_bytes())
    }

    /// Repeats 1, 2, 4 or 8 bytes over `target`. The last repeat may be cut short.
    ///
    /// # Errors
    /// [`Error::Invalid`] for any other size, or a buffer of another device.
    pub fn fill_pattern<T: Element>(&self, target: &Buffer<T>, pattern: &[u8]) -> Result<Event> {
        self.device.check_owns(target.device(), "buffer")?;
        let width = pattern.len();
        if !matches!(width, 1 | 2 | 4 | 8) {
            return Err(Error::Invalid(format!("a fill repeats 1, 2, 4 or 8 bytes, not {width}")));
        }
        let bytes = std::array::from_fn(|n| pattern[n % width]);
        let (pattern, target) =
            (FillPattern::from(u64::from_le_bytes(bytes)), target.writing().wholly());
        let work = if self.has_fill_and_copy() {
            let (target, len) = (target.view().address(), size(&target));
            self.packets(vec![Fill { target, len, pattern }.packet()])?
        } else {
            Box::new(HostFill::new(target.clone(), pattern))
        };
        self.enqueue(Operation { uses: vec![target], ..Operation::new("the fill", Some(work)) })
    }

    /// Copies `source` to `target`, which must be as long. They may overlap, as for `memmove`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the lengths differ, or a buffer belongs to another device.
    pub fn copy<T: Element>(&self, source: &Buffer<T>, target: &Buffer<T>) -> Result<Event> {
        self.device.check_owns(source.device(), "source")?;
        self.device.check_owns(target.device(), "target")?;
        if source.len() != target.len() {
            let (from, to) = (source.len(), target.len());
            return Err(Error::Invalid(format!("cannot copy {from} elements to a buffer of {to}")));
        }
        let (source, target) = (source.reading(), target.writing().wholly());
        let len = size(&source);
        let work = if self.has_fill_and_copy() {
            let (source, target) = (source.view().address(), target.view().address());
            self.packets(vec![CopyBytes { target, source, len }.packet()])?
        } else {
            let row = Strides { offset: Bytes(0), row_pitch: len, slice_pitch: len };
            let pieces = StridedCopy::new(row, row, len, 1, 1)?.pieces();
            Box::new(HostCopy::new(source.clone(), target.clone(), pieces))
        };
        self.enqueue(Operation {
            uses: vec![source, target],
            ..Operation::new("the copy", Some(work))
        })
    }

    /// Carries out `plan`, whose offsets count from the starts of `source` and `target`.
    /// `on_host` says that one of them lies where the device cannot reach.
    pub(crate) fn copy_planned(
        &self,
        name: &'static str,
        plan: Plan,
        [source, target]: [&Buffer<u8>; 2],
        on_host: bool,
    ) -> Result<Event> {
        self.device.check_owns(source.device(), "source")?;
        self.device.check_owns(target.device(), "target")?;
        let (from, to) = (source.view().address().0, target.view().address().0);
        let (pieces, [read, written]) = (plan.pieces(from, to)?, plan.spans());
        let part = |side: &Buffer<u8>, span: &Range<Bytes>| {
            side.slice(span.start.0 as usize..span.end.0 as usize)
        };
        let again = move || plan.pieces(from, to).into_iter().flatten();
        let sources = move || again().filter_map(|it| Some((it.source?, it.len))).collect();
        let targets = move || again().map(|it| (it.target, it.len)).collect();
        let uses = vec![
            part(source, &read)?.reading().only(read.start, sources),
            part(target, &written)?.writing().only(written.start, targets),
        ];
        if on_host || !self.has_fill_and_copy() {
            let work = HostCopy::new(source.reading(), target.writing(), pieces);
            return self.enqueue(Operation { uses, ..Operation::new(name, Some(Box::new(work))) });
        }
        let stored = self.device.scheduler().scratch::<u8>(Plan::BYTES, Bytes(64))?;
        stored.write(0, &plan.to_bytes())?;
        let (source, target) = (source.view().address(), target.view().address());
        let packet = CopyPlanned { target, source, plan: stored.host_address() }.packet();
        let operation = Operation::new(name, Some(self.packets(vec![packet])?));
        self.enqueue(Operation { uses, held: Some(Box::new(stored)), ..operation })
    }

    fn has_fill_and_copy(&self) -> bool {
        self.device.info().features.contains(Features::FILL_COPY)
    }
}

fn size(memory: &Use) -> Bytes {
    Bytes(memory.view().len() as u64)
}
