//! Putting a symbol's value into code or data.

mod vendor;

use self::vendor::Range;
use crate::table::Field;
use crate::{DecodeError, Generation, decode};

// Clear of the types that llvm-aie uses, so that neither is taken for the other.
const WORD_TYPE: u32 = 0xC0;
const FIRST_OPERAND_TYPE: u32 = 0xC8;
const LAST_OPERAND_TYPE: u32 = 0xCF;

/// Which field of a bundle or word takes a symbol's value. It is an ELF relocation type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RelocationKind(pub(crate) u32);

/// Why a relocation could not be applied. The bytes are then unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RelocateError {
    /// The field cannot hold the value.
    #[error("{value} does not fit: the field holds {min} to {max} in steps of {step}")]
    OutOfRange {
        /// The value asked for.
        value: i64,
        /// The lowest that fits.
        min: i64,
        /// The highest that fits.
        max: i64,
        /// What it must be a multiple of.
        step: i64,
    },
    /// The place holds no bundle.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// The place has no such field.
    #[error("the relocation names a field that is not there")]
    NoField,
    /// The relocation's ELF type is not one that we know.
    #[error("relocation type {0} is not supported")]
    Unsupported(u32),
}

impl RelocationKind {
    /// A 32-bit data word.
    pub(crate) const WORD: Self = Self(WORD_TYPE);

    /// The first number in the operation at `position` of a bundle.
    pub(crate) fn operand(position: usize) -> Self {
        Self(FIRST_OPERAND_TYPE + position as u32)
    }

    /// Whether it is for the operation at `position` of its bundle, which lies in `slot`. The
    /// vendors' compilers put a symbol only into a branch or a long move.
    pub(crate) fn is_for(self, position: usize, slot: &str) -> bool {
        if self.0 < WORD_TYPE { slot == "lng" } else { self == Self::operand(position) }
    }

    /// Writes `value` into the bundle or word at the start of `place`.
    pub fn apply(self, isa: Generation, place: &mut [u8], value: i64) -> Result<(), RelocateError> {
        if !matches!(self.0, WORD_TYPE | FIRST_OPERAND_TYPE..=LAST_OPERAND_TYPE) {
            return self.apply_as_vendor(isa, place, value);
        }
        let out_of_range = |min, max, step| RelocateError::OutOfRange { value, min, max, step };
        let Some(position) = self.0.checked_sub(FIRST_OPERAND_TYPE) else {
            let (min, max) = (i32::MIN.into(), u32::MAX.into());
            if !(min..=max).contains(&value) {
                return Err(out_of_range(min, max, 1));
            }
            *place.first_chunk_mut().ok_or(RelocateError::NoField)? = (value as u32).to_le_bytes();
            return Ok(());
        };
        let mut bundle = decode(isa, place)?;
        let operation = bundle.operations().get(position as usize).ok_or(RelocateError::NoField)?;
        let (_, field, number) = operation.row.first_number().ok_or(RelocateError::NoField)?;
        let bits =
            number.encode(value).ok_or(out_of_range(number.min(), number.max(), number.scale))?;
        let (_, slot) = bundle.format.slots[position as usize];
        bundle.word = slot.set(bundle.word, field.set(operation.word, bits));
        place[..bundle.size()].copy_from_slice(&bundle.bytes());
        Ok(())
    }

    /// The vendor's types name the bits of a field, so the bundle need not decode.
    fn apply_as_vendor(
        self,
        isa: Generation,
        place: &mut [u8],
        value: i64,
    ) -> Result<(), RelocateError> {
        let (family, bytes, start) =
            vendor::find(isa, self.0).ok_or(RelocateError::Unsupported(self.0))?;
        let place = place.get_mut(..bytes).ok_or(RelocateError::NoField)?;
        let count = 1i64 << family.runs.iter().map(|(bits, _)| bits).sum::<u32>();
        let (min, max) = match family.range {
            Range::Unsigned => (0, count - 1),
            Range::Signed => (-count / 2, count / 2 - 1),
            Range::Either => (-count / 2, count - 1),
        };
        if !(min..=max).contains(&value) {
            return Err(RelocateError::OutOfRange { value, min, max, step: 1 });
        }
        let mask = family.runs.iter().map(|(bits, at)| ((1 << bits) - 1) << (start + at)).sum();
        let word = place.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte));
        place.copy_from_slice(&Field(mask).set(word, value as u128).to_le_bytes()[..bytes]);
        Ok(())
    }
}
