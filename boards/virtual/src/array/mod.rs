//! The tile array at register level.

mod incident;
mod memory;

pub(crate) use incident::Incidents;
pub use incident::{Cause, DmaChannel, Incident};
pub use memory::SystemMemory;
