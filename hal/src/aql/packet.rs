//! The 64-byte packet layouts of the HSA Architected Queuing Language.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, transmute};

#[cfg(target_endian = "big")]
compile_error!("AQL packets are little endian, and these layouts use the processor's byte order");

/// What a packet asks for: the low byte of its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PacketType {
    /// A layout that its vendor defines.
    VendorSpecific = 0,
    /// An empty slot.
    Invalid = 1,
    /// See [`KernelDispatch`].
    KernelDispatch = 2,
    /// See [`Barrier::all`].
    BarrierAnd = 3,
    /// See [`AgentDispatch`].
    AgentDispatch = 4,
    /// See [`Barrier::any`].
    BarrierOr = 5,
}

/// How far a packet's memory fence reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum FenceScope {
    /// No fence.
    None = 0,
    /// The agent that runs the packet.
    Agent = 1,
    /// Every agent and the host.
    System = 2,
}

/// The first 16 bits of a packet. Storing them publishes the packet, so they are written last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(transparent)]
pub struct Header(pub u16);

impl Header {
    /// The header of an empty slot.
    pub const INVALID: Self = Self(PacketType::Invalid as u16);
    const BARRIER: u16 = 1 << 8;
    const FENCES: u16 = 0xF << 9;

    /// A header with system-wide fences and no barrier bit.
    #[inline]
    pub const fn new(packet_type: PacketType) -> Self {
        Self(packet_type as u16).with_fences(FenceScope::System, FenceScope::System)
    }

    /// The packet's type, if AQL defines it.
    #[inline]
    pub const fn packet_type(self) -> Option<PacketType> {
        Some(match self.0 & 0xFF {
            0 => PacketType::VendorSpecific,
            1 => PacketType::Invalid,
            2 => PacketType::KernelDispatch,
            3 => PacketType::BarrierAnd,
            4 => PacketType::AgentDispatch,
            5 => PacketType::BarrierOr,
            _ => return None,
        })
    }

    /// Whether the packet waits for all earlier ones on its queue.
    #[inline]
    pub const fn barrier(self) -> bool {
        self.0 & Self::BARRIER != 0
    }

    /// Sets the barrier bit.
    #[inline]
    #[must_use]
    pub const fn with_barrier(self) -> Self {
        Self(self.0 | Self::BARRIER)
    }

    /// Sets the fences made before and after the packet runs.
    #[inline]
    #[must_use]
    pub const fn with_fences(self, acquire: FenceScope, release: FenceScope) -> Self {
        Self(self.0 & !Self::FENCES | (acquire as u16) << 9 | (release as u16) << 11)
    }
}

/// How a packet names a signal: the host address of its 64 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(transparent)]
pub struct SignalHandle(pub u64);

impl SignalHandle {
    /// No signal.
    pub const NULL: Self = Self(0);
}

/// A call of one of the command processor's functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct AgentDispatch {
    /// Type, barrier bit and fences.
    pub header: Header,
    /// The function's number.
    pub function: u16,
    reserved_4: u32,
    /// HSA's return address. Most functions that answer put the answer itself here.
    pub return_value: u64,
    /// The function's operands.
    pub args: [u64; 4],
    reserved_48: u64,
    /// Decremented when the function is done.
    pub completion: SignalHandle,
}

impl AgentDispatch {
    /// A call of `function` with no completion signal.
    #[inline]
    pub const fn new(function: u16, args: [u64; 4]) -> Self {
        Self {
            header: Header::new(PacketType::AgentDispatch),
            function,
            reserved_4: 0,
            return_value: 0,
            args,
            reserved_48: 0,
            completion: SignalHandle::NULL,
        }
    }
}

/// Holds back its queue until signals reach zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct Barrier {
    /// Type (AND or OR), barrier bit and fences.
    pub header: Header,
    reserved_2: [u16; 3],
    /// The signals to wait for. Null handles are ignored.
    pub dependencies: [SignalHandle; 5],
    reserved_48: u64,
    /// Decremented when the wait is over.
    pub completion: SignalHandle,
}

impl Barrier {
    /// Waits for every one of `dependencies`.
    #[inline]
    pub const fn all(dependencies: [SignalHandle; 5]) -> Self {
        Self {
            header: Header::new(PacketType::BarrierAnd),
            reserved_2: [0; 3],
            dependencies,
            reserved_48: 0,
            completion: SignalHandle::NULL,
        }
    }

    /// Waits for the first of `dependencies`.
    #[inline]
    pub const fn any(dependencies: [SignalHandle; 5]) -> Self {
        Self { header: Header::new(PacketType::BarrierOr), ..Self::all(dependencies) }
    }
}

/// Launches a grid of work-items. GPUs run it; the AI Engine firmware completes it as unsupported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct KernelDispatch {
    /// Type, barrier bit and fences.
    pub header: Header,
    /// The number of grid dimensions, in the two low bits.
    pub setup: u16,
    /// Work-items per group, in x, y and z.
    pub workgroup_size: [u16; 3],
    reserved_10: u16,
    /// Work-items in all, in x, y and z.
    pub grid_size: [u32; 3],
    /// Private memory per work-item, in bytes.
    pub private_segment_size: u32,
    /// Shared memory per group, in bytes.
    pub group_segment_size: u32,
    /// The handle of the code to run.
    pub kernel_object: u64,
    /// The host address of the kernel's arguments.
    pub kernarg_address: u64,
    reserved_48: u64,
    /// Decremented when the grid is done.
    pub completion: SignalHandle,
}

impl Default for KernelDispatch {
    /// A header, and zero in every other field.
    fn default() -> Self {
        Self { header: Header::new(PacketType::KernelDispatch), ..Self::new_zeroed() }
    }
}

/// Any packet, as the eight words of a ring slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(transparent)]
pub struct Packet(pub [u64; 8]);

/// A packet in the layout that its header names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Decoded {
    /// An empty slot.
    Invalid,
    /// A kernel launch.
    KernelDispatch(KernelDispatch),
    /// A wait for all dependencies.
    BarrierAnd(Barrier),
    /// A function call.
    AgentDispatch(AgentDispatch),
    /// A wait for any dependency.
    BarrierOr(Barrier),
    /// A vendor's own type, or none that AQL defines.
    Other(Packet),
}

impl Packet {
    /// The size of a packet, and of a ring slot.
    pub const BYTES: usize = 64;

    /// The header.
    #[inline]
    pub const fn header(&self) -> Header {
        Header(self.0[0] as u16)
    }

    /// The completion signal, which every layout keeps in its last word.
    #[inline]
    pub const fn completion(&self) -> SignalHandle {
        SignalHandle(self.0[7])
    }

    /// Replaces the header.
    #[inline]
    #[must_use]
    pub const fn with_header(mut self, header: Header) -> Self {
        self.0[0] = self.0[0] & !0xFFFF | header.0 as u64;
        self
    }

    /// Sets the barrier bit: the packet starts once all before it on its queue have completed,
    /// and is aborted if one of its chain failed.
    #[inline]
    #[must_use]
    pub const fn with_barrier(self) -> Self {
        self.with_header(self.header().with_barrier())
    }

    /// Replaces the completion signal.
    #[inline]
    #[must_use]
    pub const fn with_completion(mut self, signal: SignalHandle) -> Self {
        self.0[7] = signal.0;
        self
    }

    /// The packet in its own layout. Reserved fields keep whatever they held.
    #[inline]
    pub const fn decode(self) -> Decoded {
        match self.header().packet_type() {
            Some(PacketType::Invalid) => Decoded::Invalid,
            Some(PacketType::KernelDispatch) => Decoded::KernelDispatch(transmute!(self)),
            Some(PacketType::BarrierAnd) => Decoded::BarrierAnd(transmute!(self)),
            Some(PacketType::AgentDispatch) => Decoded::AgentDispatch(transmute!(self)),
            Some(PacketType::BarrierOr) => Decoded::BarrierOr(transmute!(self)),
            Some(PacketType::VendorSpecific) | None => Decoded::Other(self),
        }
    }
}

macro_rules! into_packet {
    ($($layout:ty),*) => {$(
        impl From<$layout> for Packet {
            #[inline]
            fn from(packet: $layout) -> Self {
                transmute!(packet)
            }
        }
    )*};
}

into_packet!(AgentDispatch, Barrier, KernelDispatch);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_lie_where_the_hsa_specification_puts_them() {
        let call = AgentDispatch { return_value: 9, ..AgentDispatch::new(0x54, [1, 2, 3, 4]) };
        let packet = Packet::from(call).with_completion(SignalHandle(7)).with_barrier();
        assert_eq!(packet.0, [0x0054_1504, 9, 1, 2, 3, 4, 0, 7]);

        let any = Barrier::any([1, 2, 3, 4, 5].map(SignalHandle));
        assert_eq!(Packet::from(any).0, [0x1405, 1, 2, 3, 4, 5, 0, 0]);

        let launch = KernelDispatch {
            setup: 3,
            workgroup_size: [1, 2, 3],
            grid_size: [4, 5, 6],
            private_segment_size: 7,
            group_segment_size: 8,
            kernel_object: 9,
            kernarg_address: 10,
            ..Default::default()
        };
        let words = [0x0002_0001_0003_1402, 4 << 32 | 3, 6 << 32 | 5, 8 << 32 | 7, 9, 10, 0, 0];
        assert_eq!(Packet::from(launch).0, words);

        assert_eq!(Packet::from(call).decode(), Decoded::AgentDispatch(call));
        assert_eq!(Packet::from(any).decode(), Decoded::BarrierOr(any));
        assert_eq!(Packet(words).decode(), Decoded::KernelDispatch(launch));
        assert_eq!(Packet([0x77; 8]).decode(), Decoded::Other(Packet([0x77; 8])));
    }
}
