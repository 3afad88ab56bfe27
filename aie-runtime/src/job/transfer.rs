//! A buffer on its way into or out of the array.

use std::any::{TypeId, type_name};
use std::fmt;
use std::sync::Arc;

use aie_hal::aql::command::Channel;
use aie_hal::mem::Element;
use aie_hal::pattern::Pattern;
use aie_hal::tile::{Description, TileKind};
use aie_hal::{Bytes, Col, Direction};

use crate::backend::{Order, TransferSpec};
use crate::buffer::Buffer;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::memory::Use;

/// A channel of a shim's DMA engine, by absolute column and number. It prints as `6.1`.
///
/// Each port has both directions: [`Buffer::to`] uses its MM2S side and [`Buffer::from`] its S2MM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShimPort {
    /// The shim's column.
    pub col: Col,
    /// The channel's number.
    pub index: u8,
}

impl ShimPort {
    /// Channel `index` of the shim in `col`.
    pub const fn new(col: Col, index: u8) -> Self {
        Self { col, index }
    }

    fn check(self, chip: &Description) -> Result<()> {
        let channels = chip.channels(TileKind::ShimNoc);
        let fault = if !chip.has_shim_dma(self.col) {
            let columns: Vec<_> = chip.shim_dma_columns().map(|col| col.to_string()).collect();
            format!("column {} has no shim DMA; those that do are {}", self.col, columns.join(", "))
        } else if self.index >= channels {
            format!("a shim DMA has {channels} channels each way")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("there is no port {self}: {fault}")))
    }
}

impl From<&aie_program::Port> for ShimPort {
    fn from(port: &aie_program::Port) -> Self {
        Self::new(port.col(), port.channel().index)
    }
}

impl fmt::Display for ShimPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.col, self.index)
    }
}

/// A buffer and the port that it streams through. It does nothing until it is submitted.
#[derive(Debug)]
#[must_use = "a transfer does nothing until it is submitted"]
pub struct Transfer<T: Element> {
    buffer: Buffer<T>,
    channel: Channel,
    pattern: Option<Arc<Pattern>>,
    is_padded: bool,
}

impl<T: Element> Buffer<T> {
    /// Streams the buffer into the array. It must start at a multiple of 16 bytes (4 on an NPU),
    /// as whole buffers do, and be whole 32-bit words.
    pub fn to(self, port: ShimPort) -> Transfer<T> {
        self.through(port, Direction::Mm2s)
    }

    /// Fills the buffer from a stream out of the array, under the same rules as [`to`](Self::to).
    pub fn from(self, port: ShimPort) -> Transfer<T> {
        self.through(port, Direction::S2mm)
    }

    fn through(self, port: ShimPort, direction: Direction) -> Transfer<T> {
        Transfer {
            buffer: self,
            channel: Channel::shim(port.col, direction, port.index),
            pattern: None,
            is_padded: false,
        }
    }
}

impl<T: Element> Transfer<T> {
    /// Visits the buffer in the order of `pattern`, and not from start to end.
    pub fn with_pattern(self, pattern: Pattern) -> Self {
        Self { pattern: Some(Arc::new(pattern)), ..self }
    }

    /// Lets the transfer end within its port's object or round, for data of any number of words.
    /// Zeros fill the rest of an input's, and the rest of an output's is dropped.
    ///
    /// Kernels see those zeros. So where windows, delays or variables would carry them on, only the
    /// last job of a stream may be padded: the next is refused until `Design::reload`.
    pub fn padded(self) -> Self {
        Self { is_padded: true, ..self }
    }

    fn plan(&self) -> Result<Plan> {
        let (buffer, channel, device) = (&self.buffer, self.channel, self.buffer.device());
        let port = ShimPort::new(channel.col, channel.index);
        port.check(device.info().chip)?;
        let (size, start) =
            (Bytes((buffer.len() * size_of::<T>()) as u64), buffer.view().address());
        let order = self.pattern.clone().map_or(Order::Straight(size), Order::Looped);
        let alignment = device.backend().capabilities().alignment;
        let fault = if order.extent() > size {
            format!("its pattern reaches {}, but the buffer has {size}", order.extent())
        } else if !start.0.is_multiple_of(alignment) {
            format!("it starts at {start}, which is not a multiple of {alignment}")
        } else if !order.size().0.is_multiple_of(4) {
            format!("its {} are not whole 32-bit words", order.size())
        } else {
            let transfer = TransferSpec { channel, memory: access(buffer, channel, &order), order };
            let element = (TypeId::of::<T>(), type_name::<T>());
            return Ok(Plan {
                transfer,
                element,
                device: device.clone(),
                is_padded: self.is_padded,
            });
        };
        Err(Error::Invalid(format!("the transfer on port {port} cannot run: {fault}")))
    }
}

/// A transfer that has been checked, without its element type. Other crates cannot name it, which
/// seals [`Transfers`].
#[expect(missing_debug_implementations, reason = "no user can name it")]
pub struct Plan {
    pub(crate) transfer: TransferSpec,
    pub(crate) element: (TypeId, &'static str),
    pub(crate) device: Device,
    pub(crate) is_padded: bool,
}

impl Plan {
    /// A transfer of `bytes` of zeros or of waste, on the same channel.
    pub(crate) fn padding(&self, bytes: Bytes) -> Result<TransferSpec> {
        let (channel, pool) = (self.transfer.channel, self.device.pool());
        let buffer = pool.alloc::<u8>(usize::try_from(bytes.0).unwrap_or(usize::MAX))?;
        Ok(Transfer { buffer, channel, pattern: None, is_padded: false }.plan()?.transfer)
    }
}

/// What a transfer does to `buffer`, within which `order` ends.
fn access<T: Element>(buffer: &Buffer<T>, channel: Channel, order: &Order) -> Use {
    let span = buffer.first_bytes(order.extent().0 as usize, channel.direction == Direction::S2mm);
    match order {
        Order::Looped(pattern) if pattern.runs().next() != Some((Bytes(0), pattern.extent())) => {
            let pattern = pattern.clone();
            span.only(Bytes(0), move || pattern.runs().collect())
        }
        _ => span.wholly(),
    }
}

/// The transfers of one job: one [`Transfer`], or an array, a `Vec` or a tuple of them.
pub trait Transfers {
    /// Their buffers, in the same shape.
    type Buffers;

    #[doc(hidden)]
    fn take_apart(self, plans: &mut dyn FnMut(Result<Plan>)) -> Self::Buffers;
}

impl<T: Element> Transfers for Transfer<T> {
    type Buffers = Buffer<T>;

    fn take_apart(self, plans: &mut dyn FnMut(Result<Plan>)) -> Self::Buffers {
        plans(self.plan());
        self.buffer
    }
}

impl<X: Transfers, const N: usize> Transfers for [X; N] {
    type Buffers = [X::Buffers; N];

    fn take_apart(self, plans: &mut dyn FnMut(Result<Plan>)) -> Self::Buffers {
        self.map(|transfer| transfer.take_apart(plans))
    }
}

impl<X: Transfers> Transfers for Vec<X> {
    type Buffers = Vec<X::Buffers>;

    fn take_apart(self, plans: &mut dyn FnMut(Result<Plan>)) -> Self::Buffers {
        self.into_iter().map(|transfer| transfer.take_apart(plans)).collect()
    }
}

macro_rules! tuples {
    ($(($($part:ident . $field:tt),*))*) => {$(
        impl<$($part: Transfers),*> Transfers for ($($part,)*) {
            type Buffers = ($($part::Buffers,)*);

            fn take_apart(self, plans: &mut dyn FnMut(Result<Plan>)) -> Self::Buffers {
                ($(self.$field.take_apart(plans),)*)
            }
        }
    )*};
}

tuples!((A.0, B.1)(A.0, B.1, C.2)(A.0, B.1, C.2, D.3)(A.0, B.1, C.2, D.3, E.4));
