//! Lays bundles and data out as a relocatable object.

use std::collections::HashMap;

use aie_isa::Object;
use aie_isa::emit::{self, ALIGNMENT, ObjectBuilder};
use aie_isa::link::{FAILURE_PREFIX, SCRATCH_SECTION};
use aie_isa::object::{Origin, SectionKind, SourceLine, SymbolKind};

use crate::CompileError;
use crate::machine::{Arg, BufferId, Function, Place, Routine};
use crate::schedule::{Bundle, Schedule};
use crate::target::{BUNDLE_BYTES, DATA_ALIGNMENT, Target};

fn sizes_of(target: &Target, bundle: &Bundle) -> impl Iterator<Item = usize> + use<> {
    target.sizes(bundle.iter().fold(0, |slots, it| slots | 1 << it.operation.row.slot()))
}

/// The size of each bundle. Distances and alignment come from longer formats, which cost no cycles.
fn sizes(target: &Target, schedule: &Schedule) -> Vec<usize> {
    let shortest = |bundle| sizes_of(target, bundle).next().unwrap_or(BUNDLE_BYTES);
    let mut sizes: Vec<usize> = schedule.bundles.iter().map(shortest).collect();
    let distances = emit::loop_distances(target.generation);
    for place in &schedule.loops {
        sizes[place.last] = BUNDLE_BYTES;
        let branch = schedule.branches.iter().rfind(|&&branch| branch < place.last);
        let branch = branch.map(|&branch| (branch, distances.branch_bytes));
        for (from, least) in branch.into_iter().chain([(place.set_up, distances.set_up_bytes)]) {
            let mut missing = least.saturating_sub(sizes[from..place.last].iter().sum());
            for size in sizes[from..place.last].iter_mut().rev() {
                if missing > 0 {
                    missing = missing
                        .saturating_sub(BUNDLE_BYTES - std::mem::replace(size, BUNDLE_BYTES));
                }
            }
        }
    }
    let mut aligned: Vec<usize> = schedule.labels.iter().flatten().copied().chain([0]).collect();
    aligned.sort_unstable();
    for pair in aligned.windows(2) {
        align(target, &schedule.bundles[pair[0]..pair[1]], &mut sizes[pair[0]..pair[1]]);
    }
    sizes
}

/// Stretches `bundles` as little as can be, so that they end on a multiple of the alignment.
fn align(target: &Target, bundles: &[Bundle], sizes: &mut [usize]) {
    // After each bundle, by remainder: the least total, and the size that the bundle has in it.
    let mut best = vec![[None::<(usize, usize)>; ALIGNMENT]; bundles.len() + 1];
    best[0][0] = Some((0, 0));
    for (at, bundle) in bundles.iter().enumerate() {
        for (total, _) in best[at].into_iter().flatten() {
            for size in sizes_of(target, bundle).filter(|&size| size >= sizes[at]) {
                let entry = &mut best[at + 1][(total + size) % ALIGNMENT];
                *entry = entry.filter(|it| it.0 <= total + size).or(Some((total + size, size)));
            }
        }
    }
    let mut remainder = 0;
    for (best, size) in best[1..].iter().zip(sizes).rev() {
        *size = best[remainder].map_or(BUNDLE_BYTES, |it| it.1);
        remainder = (remainder + ALIGNMENT - *size) % ALIGNMENT;
    }
}

/// A function that is ready to be laid out.
pub(crate) struct Unit {
    pub(crate) name: String,
    /// `None` for the kernel.
    pub(crate) routine: Option<Routine>,
    pub(crate) function: Function,
    pub(crate) schedule: Schedule,
}

struct Writer<'a> {
    /// The kernel. Routines have no data.
    kernel: &'a Function,
    object: ObjectBuilder,
    /// The symbols of buffers, failures and routines.
    symbols: HashMap<Arg, usize>,
    /// The sections of data, by their kind and whether they are scratch memory.
    sections: Vec<((SectionKind, bool), usize)>,
}

impl Writer<'_> {
    fn section(&mut self, kind: SectionKind, is_scratch: bool) -> usize {
        if let Some(&(_, index)) = self.sections.iter().find(|it| it.0 == (kind, is_scratch)) {
            return index;
        }
        let index = self.object.section(kind, DATA_ALIGNMENT);
        if is_scratch {
            self.object.section_mut(index).name = SCRATCH_SECTION.into();
        }
        self.sections.push(((kind, is_scratch), index));
        index
    }

    /// The symbol of a buffer, which gets its memory when it is first asked for.
    fn buffer(&mut self, id: BufferId) -> usize {
        if let Some(&symbol) = self.symbols.get(&Arg::Address(id, 0)) {
            return symbol;
        }
        let buffer = &self.kernel.buffers[id.0];
        let (kind, name, bytes) = match &buffer.place {
            Place::Static { kind, name, bytes } => (*kind, name.clone(), &bytes[..]),
            _ => (SectionKind::Zeros, None, &[][..]),
        };
        let index = self.section(kind, kind == SectionKind::Zeros && name.is_none());
        let section = self.object.section_mut(index);
        let alignment =
            self.kernel.target.description.vectors.as_ref().map_or(4, |it| it.access_bytes);
        // The linker refuses far less than this.
        let start = section.size.next_multiple_of(alignment).min(1 << 30);
        section.size = start + buffer.bytes.next_multiple_of(4);
        if !bytes.is_empty() {
            section.bytes.resize(start as usize, 0);
            section.bytes.extend(bytes);
            section.bytes.resize(section.size as usize, 0);
        }
        let kind = if name.is_some() { SymbolKind::Variable } else { SymbolKind::Label };
        let name = name.unwrap_or_else(|| format!(".Ldata{}", id.0));
        let symbol =
            self.object.symbol(&name, kind, Origin::Section(index), start..start + buffer.bytes);
        *self.symbols.entry(Arg::Address(id, 0)).or_insert(symbol)
    }

    /// The symbol of a failure, or of a routine that has been written.
    fn named(&mut self, arg: Arg) -> usize {
        *self.symbols.entry(arg).or_insert_with(|| {
            let text =
                if let Arg::Failure(index) = arg { &self.kernel.failures[index] } else { "" };
            self.object.symbol(
                &format!("{FAILURE_PREFIX}{text}"),
                SymbolKind::Label,
                Origin::Import,
                0..0,
            )
        })
    }

    /// Fills the section `text`, and gives its size.
    fn code(
        &mut self,
        text: usize,
        Unit { name, routine, function, schedule }: &Unit,
    ) -> Result<u32, CompileError> {
        let sizes = sizes(function.target, schedule);
        let ends =
            sizes.iter().scan(0, |end, &size| Some(*end + size as u32).inspect(|&it| *end = it));
        let addresses: Vec<u32> = [0].into_iter().chain(ends).collect();
        let bytes = addresses[sizes.len()];
        let entry = self.object.symbol(name, SymbolKind::Function, Origin::Section(text), 0..bytes);
        self.symbols.extend(routine.map(|it| (Arg::Routine(it), entry)));
        for ((bundle, &size), &offset) in schedule.bundles.iter().zip(&sizes).zip(&addresses) {
            let operations: Vec<_> = bundle.iter().map(|slot| &slot.operation).collect();
            let (code, kinds) = (function.target.table.pack(&operations, size))
                .ok_or_else(|| CompileError::internal("a bundle has no format".into()))?;
            for (slot, kind) in bundle.iter().zip(kinds) {
                let value = match slot.address {
                    Some(Arg::Label(label)) => {
                        let lost = || CompileError::internal("a label has no place".into());
                        (entry, addresses[schedule.labels[label.0].ok_or_else(lost)?] as i32)
                    }
                    Some(Arg::Address(buffer, offset)) => (self.buffer(buffer), offset),
                    Some(arg) => (self.named(arg), 0),
                    None => continue,
                };
                self.object.relocate(text, offset, kind, value);
            }
            let section = self.object.section_mut(text);
            section.bytes.extend(code);
            section.size = bytes;
            // Faults come from loads and stores, so their lines go first.
            let slots = bundle.iter().filter(|slot| slot.line != 0);
            if let Some(slot) =
                slots.max_by_key(|it| (it.operation.row.memory.is_some(), it.operation.row.slot()))
            {
                let (file, line) = function.lines[slot.line as usize].clone();
                if section.lines.last().is_none_or(|last| (&last.file, last.line) != (&file, line))
                {
                    section.lines.push(SourceLine { offset, file, line });
                }
            }
        }
        Ok(bytes)
    }
}

/// The object, with a section of code for each unit, and the size of those together.
pub(crate) fn write(kernel: &Unit, routines: &[Unit]) -> Result<(Object, u32), CompileError> {
    let mut object = ObjectBuilder::new(kernel.function.target.generation);
    let units = [kernel].into_iter().chain(routines);
    let units: Vec<_> =
        units.map(|unit| (object.section(SectionKind::Code, ALIGNMENT as u32), unit)).collect();
    let mut writer =
        Writer { kernel: &kernel.function, object, symbols: HashMap::new(), sections: Vec::new() };
    for (id, buffer) in kernel.function.buffers.iter().enumerate() {
        if matches!(buffer.place, Place::Static { name: Some(_), .. }) {
            writer.buffer(BufferId(id));
        }
    }
    let bytes = units
        .into_iter()
        .rev()
        .map(|(text, unit)| writer.code(text, unit))
        .sum::<Result<_, _>>()?;
    Ok((writer.object.finish(), bytes))
}
