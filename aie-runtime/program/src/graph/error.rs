//! Why a graph cannot become a program.

use std::fmt;

use aie_hal::TileId;

use crate::ProgramError;

/// A fault in a graph, found before anything runs.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// A kernel, FIFO or parameter is declared or connected wrongly.
    #[error("`{name}`: {cause}")]
    #[non_exhaustive]
    Invalid {
        /// The user's name for it.
        name: String,
        /// What is wrong.
        cause: String,
    },
    /// Kernels in a cycle would each wait for the one before.
    #[error("nothing can start in the cycle {}; read one of its FIFOs with a delay, or a longer one", path.join(" -> "))]
    #[non_exhaustive]
    Cycle {
        /// Its kernels and FIFOs in turn, ending with the first kernel again.
        path: Vec<String>,
    },
    /// The array has too little of something.
    #[error("the graph does not fit: out of {resource}{}: {detail}", tile.map(|tile| format!(" at tile {tile}")).unwrap_or_default())]
    #[non_exhaustive]
    DoesNotFit {
        /// What ran out.
        resource: &'static str,
        /// Where, unless it is the array as a whole.
        tile: Option<TileId>,
        /// Who wanted it.
        detail: String,
    },
    /// A kernel does not assemble or link.
    #[error(transparent)]
    Program(#[from] ProgramError),
}

impl GraphError {
    pub(super) fn invalid(name: &str, cause: impl ToString) -> Self {
        Self::Invalid { name: name.into(), cause: cause.to_string() }
    }
}

/// Shows the message, which is what `unwrap` and a `?` in `main` should print.
impl fmt::Debug for GraphError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<aie_hal::tile::Error> for GraphError {
    fn from(error: aie_hal::tile::Error) -> Self {
        Self::Program(error.into())
    }
}
