//! Giving a program's variables other first values.

use std::sync::Arc;

use aie_hal::elf::Space;
use aie_hal::{Bytes, TileId};
use aie_isa::parse_integer;
use zerocopy::IntoBytes;

use super::config::{Action, Config, Step};
use super::format::region::printable;
use super::image::Content;
use super::{ElementType, Program, ProgramError, Result, Symbol, Typed, choices};

impl Program {
    /// The same program, with `values` at the start of the global or buffer called `name` when its
    /// cores start. Where several tiles have that name, write `NAME@COL.ROW`.
    ///
    /// # Errors
    /// [`ProgramError::Lookup`] if there is no such name, and [`ProgramError::Mismatch`] if the
    /// values have another type or do not fit.
    pub fn with_values<T: Typed>(&self, name: &str, values: &[T]) -> Result<Self> {
        self.with_bytes(name, |_| Ok((Some(T::TYPE), values.as_bytes().to_vec())))
    }

    /// As [`with_values`](Self::with_values), from numbers with commas between them. A type may come
    /// first, as in `f32:1,0.5`, and must for a symbol that declares none. Only integers may be
    /// hexadecimal.
    ///
    /// # Errors
    /// As [`with_values`](Self::with_values), or if the text is not numbers of a known type.
    pub fn with_setting(&self, name: &str, setting: &str) -> Result<Self> {
        self.with_bytes(name, |symbol| {
            let (element, bytes) = parse_setting(symbol.element, setting)
                .map_err(|cause| ProgramError::Mismatch { name: symbol.name.clone(), cause })?;
            Ok((Some(element), bytes))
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
                for (tile, offset, range) in symbol.locate(element, 0, bytes.len() as u64)? {
                    Arc::make_mut(config).preset(tile, offset, &bytes[range]);
                }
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

/// The type and bytes of `[TYPE:]NUMBER[,NUMBER...]`.
pub fn parse_setting(
    declared: Option<ElementType>,
    setting: &str,
) -> Result<(ElementType, Vec<u8>), String> {
    let (element, numbers) = match (setting.split_once(':'), declared) {
        (Some((name, numbers)), _) => {
            let element =
                ElementType::ALL.iter().find(|it| it.name() == name.trim()).ok_or_else(|| {
                    let names = choices(ElementType::ALL.iter().map(ElementType::to_string));
                    format!("`{}` is not a type; {names}", printable(name.as_bytes()))
                })?;
            (*element, numbers)
        }
        (None, Some(declared)) => (declared, setting),
        (None, None) => {
            let setting = printable(setting.as_bytes());
            return Err(format!(
                "the program does not say what type it holds; write the type first, as in `i32:{setting}` or `f32:{setting}`"
            ));
        }
    };
    let values = numbers.split(',').map(|number| encode(element, number.trim()));
    Ok((element, values.collect::<Result<Vec<_>, _>>()?.concat()))
}

fn encode(element: ElementType, number: &str) -> Result<Vec<u8>, String> {
    let shown = printable(number.as_bytes());
    if element.is_float() && number.contains(['x', 'X']) && parse_integer::<i128>(number).is_some()
    {
        return Err(format!(
            "`{shown}` could be a number or the bits of one; write a value of type {element} in decimal"
        ));
    }
    let integer = parse_integer::<i128>(number).filter(|_| !element.is_float());
    let decimal = integer.map_or_else(|| number.to_owned(), |value| value.to_string());
    // A float that is out of range parses as infinity or zero, which these digits do not ask for.
    let mantissa = decimal.split(['e', 'E']).next().unwrap_or_default();
    let is_out_of_range = |bytes: &Vec<u8>| {
        mantissa.contains(|letter| matches!(letter, '1'..='9'))
            && ["inf", "-inf", "0", "-0"]
                .iter()
                .any(|end| element.encode(end).as_ref() == Some(bytes))
    };
    let bytes = element.encode(&decimal).filter(|bytes| !is_out_of_range(bytes));
    bytes.ok_or_else(|| format!("`{shown}` is not a value of type {element}"))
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
