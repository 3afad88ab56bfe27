//! Buffers for work whose effect on them the runtime cannot see.

use std::fmt;

use aie_hal::mem::Element;
use aie_program::internal::{Binding, Role};

use super::Buffer;
use crate::device::Device;
use crate::error::Result;
use crate::memory::Use;

/// A buffer, and what [`Design::launch`](crate::Design::launch) or
/// [`Queue::dispatch`](crate::Queue::dispatch) does to it.
#[derive(Clone)]
pub struct Argument {
    memory: Use,
    /// Set if it is read as well as written.
    also_read: Option<Use>,
    partial: bool,
    device: Device,
}

impl<T: Element> Buffer<T> {
    /// The buffer as an argument that is only read.
    pub fn as_input(&self) -> Argument {
        Argument::new(self.reading(), self.device())
    }

    /// The buffer as an argument that is written, whatever it held.
    pub fn as_output(&self) -> Argument {
        Argument::new(self.writing(), self.device())
    }

    /// The buffer as an argument that is read and written, such as one that is updated in place.
    pub fn as_in_out(&self) -> Argument {
        Argument { also_read: Some(self.reading()), ..self.as_output() }
    }
}

impl Argument {
    fn new(memory: Use, device: &Device) -> Self {
        Self { memory, also_read: None, partial: false, device: device.clone() }
    }

    /// Accepts an instruction stream that moves only part of the buffer. The other bytes of an
    /// input are ignored, and those of an output stay as they were.
    #[must_use]
    pub fn partial(self) -> Self {
        Self { partial: true, ..self }
    }

    /// One use for each argument in order, and then the reads of those that are also written.
    pub(crate) fn uses(arguments: &[Self], device: &Device) -> Result<Vec<Use>> {
        arguments.iter().try_for_each(|it| device.check_owns(&it.device, "buffer"))?;
        let mut uses = Vec::from_iter(arguments.iter().map(|it| it.memory.clone()));
        uses.extend(arguments.iter().filter_map(|it| it.also_read.clone()));
        Ok(uses)
    }

    pub(crate) fn binding(&self) -> Binding {
        let view = self.memory.view();
        let start = view.address().0;
        let role = match (self.memory.writes(), &self.also_read) {
            (false, _) => Role::Input,
            (true, None) => Role::Output,
            (true, Some(_)) => Role::InOut,
        };
        Binding { addresses: start..start + view.len() as u64, role, partial: self.partial }
    }
}

impl fmt::Debug for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = match self.binding().role {
            Role::Input => "input",
            Role::Output => "output",
            Role::InOut => "input and output",
        };
        write!(f, "{role} of {} bytes", self.memory.view().len())
    }
}
