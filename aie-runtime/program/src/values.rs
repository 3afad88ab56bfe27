//! Giving a program's variables other first values.

use std::sync::Arc;

use aie_hal::elf::Space;
use aie_hal::{Bytes, TileId};
use aie_isa::parse_integer;
use zerocopy::IntoBytes;

use super::config::{Action, Config, Step};
use super::format::region::printable;
use super::image::Content;
use super::{ElementType, Program, ProgramError, Result, Symbol, Typed};

impl Program {
    /// The same program, with `values` at the start of the global or buffer called `name` when its
    /// cores start. Where several tiles have that name, write `NAME@COL.ROW`.
    pub fn with_values<T: Typed>(&self, name: &str, values: &[T]) -> Result<Self> {
        self.with_bytes(name, |_| Ok((Some(T::TYPE), values.as_bytes().to_vec())))
    }

    /// As [`with_values`](Self::with_values), from numbers with commas between them. For a symbol
    /// of no declared type each is 32 bits: all `f32` if any has a point or an exponent, else integers.
    pub fn with_setting(&self, name: &str, numbers: &str) -> Result<Self> {
        self.with_bytes(name, |symbol| {
            let numbers = numbers.split(',').map(str::trim);
            let floats = (!numbers.clone().all(is_integer)).then_some(ElementType::F32);
            let values = numbers.map(|number| encode(symbol, symbol.element.or(floats), number));
            Ok((symbol.element, values.collect::<Result<Vec<_>>>()?.concat()))
        })
    }

    fn with_bytes(
        &self,
        name: &str,
        value: impl Fn(&Symbol) -> Result<(Option<ElementType>, Vec<u8>)>,
    ) -> Result<Self> {
        let mut changed = self.clone();
        let mut is_set = false;
        for image in &mut Arc::make_mut(&mut changed.found).images {
            let Content::Design(config) = &mut image.content else { continue };
            // Every image that might be chosen must have it, or the value would be lost unnoticed.
            for symbol in config.symbol(name)?.into_iter().cloned().collect::<Vec<_>>() {
                let (element, bytes) = value(&symbol)?;
                let offset = symbol.locate(element, 0, bytes.len() as u64)?;
                Arc::make_mut(config).preset(symbol.tile, offset, &bytes);
            }
            is_set = true;
        }
        let cause = "does not exist; the file holds no design".into();
        is_set.then_some(changed).ok_or_else(|| ProgramError::Lookup {
            what: "symbol",
            name: printable(name.as_bytes()),
            cause,
        })
    }
}

fn is_integer(number: &str) -> bool {
    // Too many digits for any type are still no float.
    parse_integer::<i128>(number).is_some() || !number.contains(['.', 'e', 'E', 'n', 'N'])
}

/// `number` as `element`, or without one as a 32-bit integer of either sign.
fn encode(symbol: &Symbol, element: Option<ElementType>, number: &str) -> Result<Vec<u8>> {
    // A float keeps the sign of `-0`.
    let value =
        parse_integer::<i128>(number).filter(|&value| value != 0 || !number.starts_with('-'));
    let decimal = value.map_or_else(|| number.to_owned(), |value| value.to_string());
    let integer = if decimal.starts_with('-') { ElementType::I32 } else { ElementType::U32 };
    let element = element.unwrap_or(integer);
    // Parsing a float that is too large gives infinity, which nobody asked for by digits.
    let overflows = |bytes: &Vec<u8>| {
        decimal.contains(|letter: char| letter.is_ascii_digit())
            && ["inf", "-inf"].iter().any(|end| element.encode(end).as_ref() == Some(bytes))
    };
    element.encode(&decimal).filter(|bytes| !overflows(bytes)).ok_or_else(|| {
        ProgramError::Mismatch {
            name: symbol.name.clone(),
            cause: format!("`{}` is not a value of type {element}", printable(number.as_bytes())),
        }
    })
}

impl Config {
    /// Whether `step` stores to a data memory.
    pub fn sets_data(&self, step: &Step) -> bool {
        let memory = self.chip.kind(step.tile).and_then(|kind| self.memory_at(kind, step.offset));
        matches!(
            (memory, &step.action),
            (Some((Space::Data, _)), Action::Write(_) | Action::Modify { .. })
        )
    }

    /// Makes loading leave `bytes` at `offset`, which a symbol of `tile` has vouched for.
    pub fn preset(&mut self, tile: TileId, offset: Bytes, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let (start, end) = (offset.0 as usize, offset.0 as usize + bytes.len());
        let words = start & !3..end.next_multiple_of(4);
        let mut memory = self.contents(tile, Space::Data, self.steps.iter());
        memory.resize(words.end, 0);
        memory[start..end].copy_from_slice(bytes);

        // After the old value, but before whatever might start to read it.
        let last = self.steps.iter().rposition(|step| step.tile == tile && self.sets_data(step));
        let position = last.map_or(self.steps.len().min(1), |last| last + 1);
        self.pdi = None;
        let pool = Arc::make_mut(&mut self.bytes);
        let action = Action::Write(pool.len()..pool.len() + words.len());
        pool.extend_from_slice(&memory[words.clone()]);
        self.steps.insert(position, Step { tile, offset: words.start as u32, action });
    }
}
