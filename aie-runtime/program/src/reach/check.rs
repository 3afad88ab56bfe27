//! Whether a stream, a design and a job's buffers belong together.

use std::ops::Range;

use aie_hal::Bytes;
use aie_hal::tile::Description;

use super::footprint::{intersect, size, union};
use super::{ArgumentReach, Reach};
use crate::config::Config;
use crate::{Instructions, ProgramError, Result};

/// What the caller expects a job to do with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is only read, or is a placeholder.
    Input,
    /// It is written, and what it held does not matter.
    Output,
    /// It is read and written.
    InOut,
}

/// One buffer of a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// Where it lies, in any address space that all the buffers share.
    pub addresses: Range<u64>,
    /// What the caller expects.
    pub role: Role,
    /// Whether the stream may leave some of it out.
    pub partial: bool,
}

/// Why a buffer does not suit an instruction stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArgumentFault {
    /// There are too few buffers.
    #[error("is missing: the stream uses {needed} buffers, but got {given}")]
    Missing {
        /// How many the stream names.
        needed: usize,
        /// How many there are.
        given: usize,
    },
    /// The stream passes its end.
    #[error("is too short: it has {given}, and the stream reaches {needed} into it")]
    TooShort {
        /// How far the stream reaches.
        needed: Bytes,
        /// The buffer's size.
        given: Bytes,
    },
    /// The stream leaves some of it out.
    #[error(
        "has {given}, and the stream moves only {reached} of them; if that is meant, mark it as partial"
    )]
    PartlyReached {
        /// How many of its bytes the stream moves.
        reached: Bytes,
        /// The buffer's size.
        given: Bytes,
    },
    /// The stream is too scattered to tell whether it leaves some of the buffer out.
    #[error("is moved in too many pieces to check that none is left out; mark it as partial")]
    Scattered,
    /// An output that the stream does not write.
    #[error(
        "is an output of {given}, and the stream writes none of it and reads {read}; are the buffers in the right order?"
    )]
    NeverWritten {
        /// How many of its bytes the stream reads.
        read: Bytes,
        /// The buffer's size.
        given: Bytes,
    },
    /// An input that the stream writes.
    #[error(
        "was given as an input of {given}, and the stream writes {written} of it; are the buffers in the right order?"
    )]
    InputWritten {
        /// How many of its bytes the stream writes.
        written: Bytes,
        /// The buffer's size.
        given: Bytes,
    },
    /// An output whose old contents the stream uses.
    #[error(
        "was given as an output, and the stream reads it before writing it; give it as both input and output"
    )]
    OutputRead,
    /// It is written, and shares memory with another buffer.
    #[error("is written where it overlaps buffer {other}, and not in place in the same order")]
    Overlap {
        /// The other buffer, counted from 0.
        other: usize,
    },
}

impl Config {
    /// Refuses a stream that is for another chip or other columns, and buffers that would not give
    /// the right result with it.
    pub fn check_launch(&self, stream: &Instructions, buffers: &[Binding]) -> Result<()> {
        let (reach, family) = (stream.reach()?, stream.header().target.family);
        // Early compilers marked the second NPU's streams as for the first.
        if !self.chip.is_npu() || !family.is_for(self.chip) && !family.is_for(Description::NPU1) {
            return Err(ProgramError::Unsupported(format!(
                "a stream for {family:?} does not run on {}",
                self.chip
            )));
        }
        if usize::from(reach.columns) > self.columns.len() {
            let (col, width) = (reach.columns - 1, self.columns.len());
            return Err(ProgramError::Mismatch {
                name: "instruction stream".into(),
                cause: format!("the stream uses its column {col}, and the design has {width}"),
            });
        }
        // An output that a delay lets run ahead would overwrite input that is yet to be read.
        let outputs = self.dataflow.iter().flat_map(|it| &it.components).flat_map(|it| &it.outputs);
        let runs_ahead = outputs.flat_map(|(_, inputs)| inputs).any(|input| input.lead != 0);
        reach.check(buffers, !runs_ahead)
    }
}

impl Reach {
    fn check(&self, buffers: &[Binding], allows_in_place: bool) -> Result<()> {
        let refusal = |index, fault| ProgramError::Argument { index, fault };
        let (needed, given) = (self.arguments.len(), buffers.len());
        if needed > given {
            return Err(refusal(given, ArgumentFault::Missing { needed, given }));
        }
        let untouched = ArgumentReach::default();
        let all = || buffers.iter().zip(self.arguments.iter().chain(std::iter::repeat(&untouched)));
        // Buffers in the wrong order also have wrong sizes, and the order is the cause.
        for check in [ArgumentReach::check_role, ArgumentReach::check_size] {
            for (index, (buffer, reach)) in all().enumerate() {
                check(reach, buffer).map_err(|fault| refusal(index, fault))?;
            }
        }
        let named = || all().take(needed).enumerate();
        for (index, (buffer, writer)) in named().filter(|(_, (_, it))| !it.writes().is_empty()) {
            for (other, (theirs, reach)) in named().filter(|&(other, _)| other != index) {
                let (a, b) = (&buffer.addresses, &theirs.addresses);
                let meets = |ranges| intersect(writer.writes(), a.start, ranges, b.start);
                let in_place = || {
                    allows_in_place && writer.writes.has_order_of(a.start, &reach.reads, b.start)
                };
                if a.start < b.end
                    && b.start < a.end
                    && (meets(reach.writes()) || meets(reach.reads()) && !in_place())
                {
                    return Err(refusal(index, ArgumentFault::Overlap { other }));
                }
            }
        }
        Ok(())
    }
}

impl Binding {
    fn size(&self) -> Bytes {
        Bytes(self.addresses.end.saturating_sub(self.addresses.start))
    }
}

impl ArgumentReach {
    fn check_role(&self, buffer: &Binding) -> Result<(), ArgumentFault> {
        let (given, is_written) = (buffer.size(), !self.writes().is_empty());
        match buffer.role {
            Role::Input if is_written => {
                Err(ArgumentFault::InputWritten { written: Bytes(size(self.writes())), given })
            }
            Role::Output | Role::InOut if !is_written && !self.is_opaque && given.0 != 0 => {
                Err(ArgumentFault::NeverWritten { read: Bytes(size(self.reads())), given })
            }
            Role::Output
                if !self.reads().is_empty()
                    && (self.reads_first || self.bytes_reached() > size(self.writes())) =>
            {
                Err(ArgumentFault::OutputRead)
            }
            Role::Input | Role::Output | Role::InOut => Ok(()),
        }
    }

    fn check_size(&self, buffer: &Binding) -> Result<(), ArgumentFault> {
        let (needed, given) = (self.end(), buffer.size());
        if needed > given {
            return Err(ArgumentFault::TooShort { needed, given });
        }
        if buffer.partial || self.is_opaque || needed.0 == 0 {
            return Ok(());
        }
        match Bytes(self.bytes_reached()) {
            _ if !self.is_exact() => Err(ArgumentFault::Scattered),
            reached if reached < given => Err(ArgumentFault::PartlyReached { reached, given }),
            _ => Ok(()),
        }
    }

    fn bytes_reached(&self) -> u64 {
        match (self.reads(), self.writes()) {
            ([], only) | (only, []) => size(only),
            (reads, writes) => size(&union([reads, writes].concat())),
        }
    }
}
