//! Buffers for work whose effect on them the runtime cannot see.

use std::fmt;

use aie_hal::mem::Element;

use super::{Buffer, Use};
use crate::{Device, Result};

/// A buffer, and what [`Design::launch`](crate::Design::launch) or
/// [`Queue::dispatch`](crate::Queue::dispatch) does to it.
#[derive(Clone)]
pub struct Argument {
    memory: Use,
    device: Device,
}

impl<T: Element> Buffer<T> {
    /// The buffer as an argument that is only read.
    pub fn as_input(&self) -> Argument {
        Argument { memory: self.reading(), device: self.device().clone() }
    }

    /// The buffer as an argument that is written. Success counts as having written all of it, so
    /// give a [`slice`](Self::slice) for work that writes less.
    pub fn as_output(&self) -> Argument {
        Argument { memory: self.writing(), device: self.device().clone() }
    }
}

impl Argument {
    pub(crate) fn uses(arguments: &[Self], device: &Device) -> Result<Vec<Use>> {
        let checked =
            |it: &Self| device.check_owns(&it.device, "buffer").map(|()| it.memory.clone());
        arguments.iter().map(checked).collect()
    }
}

impl fmt::Debug for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = if self.memory.writes() { "output" } else { "input" };
        write!(f, "{role} of {} bytes", self.memory.view().len())
    }
}
