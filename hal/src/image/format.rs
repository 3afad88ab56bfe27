//! Which channels a texel has, and how each is stored.

use core::fmt;
use core::str::FromStr;

macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$item_doc:meta])* $item:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$item_doc])* $item,)*
        }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$item),*];

            const fn name(self) -> &'static str {
                match self {
                    $(Self::$item => $text,)*
                }
            }

            fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|item| item.name().eq_ignore_ascii_case(name))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

named! {
    /// A texel's channels, from the lowest address up.
    Order {
        /// Alpha alone.
        A = "a",
        /// Red alone.
        R = "r",
        /// Red, green.
        Rg = "rg",
        /// Red, alpha.
        Ra = "ra",
        /// Red, green, blue, alpha.
        Rgba = "rgba",
        /// Blue, green, red, alpha.
        Bgra = "bgra",
        /// Alpha, red, green, blue.
        Argb = "argb",
        /// Alpha, blue, green, red.
        Abgr = "abgr",
    }
}

named! {
    /// How one channel is stored. Wider ones are little endian.
    Channel {
        /// An 8-bit unsigned integer.
        U8 = "u8",
        /// A 16-bit unsigned integer.
        U16 = "u16",
        /// A 32-bit unsigned integer.
        U32 = "u32",
        /// An 8-bit signed integer.
        I8 = "i8",
        /// A 16-bit signed integer.
        I16 = "i16",
        /// A 32-bit signed integer.
        I32 = "i32",
        /// 0 to 1 in 8 bits.
        Unorm8 = "unorm8",
        /// 0 to 1 in 16 bits.
        Unorm16 = "unorm16",
        /// -1 to 1 in 8 bits.
        Snorm8 = "snorm8",
        /// -1 to 1 in 16 bits.
        Snorm16 = "snorm16",
        /// An IEEE 754 half-precision number.
        F16 = "f16",
        /// An IEEE 754 single-precision number.
        F32 = "f32",
    }
}

impl Order {
    /// How many channels there are.
    pub const fn channels(self) -> usize {
        self.components().len()
    }

    /// Where each stored channel goes in `[red, green, blue, alpha]`.
    pub(super) const fn components(self) -> &'static [usize] {
        match self {
            Self::A => &[3],
            Self::R => &[0],
            Self::Rg => &[0, 1],
            Self::Ra => &[0, 3],
            Self::Rgba => &[0, 1, 2, 3],
            Self::Bgra => &[2, 1, 0, 3],
            Self::Argb => &[3, 0, 1, 2],
            Self::Abgr => &[3, 2, 1, 0],
        }
    }
}

impl Channel {
    /// The size of one channel in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::Unorm8 | Self::Snorm8 => 1,
            Self::U16 | Self::I16 | Self::Unorm16 | Self::Snorm16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
        }
    }
}

/// The format of a texel. It prints and parses as `order:channel`, such as `rgba:unorm8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Format {
    /// Which channels there are.
    pub order: Order,
    /// How each is stored.
    pub channel: Channel,
}

impl Format {
    /// The size of the largest texel in bytes.
    pub(super) const LARGEST: usize = 16;

    /// The format with these channels, stored this way.
    pub const fn new(order: Order, channel: Channel) -> Self {
        Self { order, channel }
    }

    /// The size of one texel in bytes: 1, 2, 4, 8 or 16.
    pub const fn texel_size(self) -> usize {
        self.order.channels() * self.channel.size()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.order, self.channel)
    }
}

impl FromStr for Format {
    type Err = ParseFormatError;

    fn from_str(text: &str) -> Result<Self, ParseFormatError> {
        let (order, channel) = text.split_once(':').unwrap_or((text, ""));
        Ok(Self {
            order: Order::named(order).ok_or_else(|| ParseFormatError::new(order, true))?,
            channel: Channel::named(channel)
                .ok_or_else(|| ParseFormatError::new(channel, false))?,
        })
    }
}

/// A format that is not supported. Its message names the part at fault and lists the choices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseFormatError {
    name: heapless::String<32>,
    in_order: bool,
}

impl ParseFormatError {
    fn new(text: &str, in_order: bool) -> Self {
        let fitting = &text[..text.floor_char_boundary(32)];
        Self { name: fitting.try_into().unwrap_or_default(), in_order }
    }
}

impl fmt::Display for ParseFormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = if self.in_order { "order" } else { "type" };
        write!(f, "the channel {part} `{}` is not supported; choose from", self.name)?;
        if self.in_order {
            Order::ALL.iter().try_for_each(|order| write!(f, " {order}"))
        } else {
            Channel::ALL.iter().try_for_each(|channel| write!(f, " {channel}"))
        }
    }
}

impl core::error::Error for ParseFormatError {}
