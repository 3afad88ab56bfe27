//! Texel values, and their conversion to and from stored bytes by OpenCL's rules.

use super::{Channel, Format, ImageError, half};

/// A texel's value as `[red, green, blue, alpha]`.
///
/// Channels that the format lacks read as 0, or 1 for alpha, and are ignored when written.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Texel {
    /// For normalised and floating-point formats.
    Float([f32; 4]),
    /// For unsigned integer formats.
    Uint([u32; 4]),
    /// For signed integer formats.
    Int([i32; 4]),
}

/// A texel of any kind. An `f64` holds every channel's value exactly.
pub(super) type Components = [f64; 4];

/// A stored texel, in the first [`Format::texel_size`] bytes.
pub(super) type Stored = [u8; Format::LARGEST];

impl Channel {
    /// The smallest and largest value of an integer channel.
    pub(super) const fn integer_range(self) -> Option<(i64, i64)> {
        let bits = 8 * self.size();
        match self {
            Self::U8 | Self::U16 | Self::U32 => Some((0, (1 << bits) - 1)),
            Self::I8 | Self::I16 | Self::I32 => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            _ => None,
        }
    }

    fn decode(self, bits: u32) -> f64 {
        match self {
            Self::U8 | Self::U16 | Self::U32 => bits.into(),
            Self::I8 => (bits as i8).into(),
            Self::I16 => (bits as i16).into(),
            Self::I32 => (bits as i32).into(),
            Self::Unorm8 => f64::from(bits) / 255.0,
            Self::Unorm16 => f64::from(bits) / 65535.0,
            Self::Snorm8 => (f64::from(bits as i8) / 127.0).max(-1.0),
            Self::Snorm16 => (f64::from(bits as i16) / 32767.0).max(-1.0),
            Self::F16 => half::decode(bits as u16).into(),
            Self::F32 => f32::from_bits(bits).into(),
        }
    }

    /// Rounds to the nearest value, ties to even. Normalised channels saturate and take NaN as 0.
    fn encode(self, value: f64) -> u32 {
        let round = |value: f64| libm::rint(value) as i64 as u32;
        match self {
            Self::U8 | Self::U16 | Self::U32 | Self::I8 | Self::I16 | Self::I32 => round(value),
            Self::Unorm8 => round(value.clamp(0.0, 1.0) * 255.0),
            Self::Unorm16 => round(value.clamp(0.0, 1.0) * 65535.0),
            Self::Snorm8 => round((value * 127.0).clamp(-128.0, 127.0)),
            Self::Snorm16 => round((value * 32767.0).clamp(-32768.0, 32767.0)),
            Self::F16 => half::encode(value as f32).into(),
            Self::F32 => (value as f32).to_bits(),
        }
    }
}

impl Format {
    pub(super) fn decode(self, stored: &Stored) -> Components {
        let mut components = [0.0, 0.0, 0.0, 1.0];
        let channels = stored.chunks_exact(self.channel.size());
        for (&component, bytes) in self.order.components().iter().zip(channels) {
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u32::from(byte));
            components[component] = self.channel.decode(bits);
        }
        components
    }

    pub(super) fn encode(self, components: Components) -> Stored {
        let mut stored = Stored::default();
        let channels = stored.chunks_exact_mut(self.channel.size());
        for (&component, bytes) in self.order.components().iter().zip(channels) {
            let bits = self.channel.encode(components[component]).to_le_bytes();
            bytes.copy_from_slice(&bits[..bytes.len()]);
        }
        stored
    }

    /// The kind of texel that this format reads as.
    pub(super) fn texel(self, components: Components) -> Texel {
        match self.channel.integer_range() {
            None => Texel::Float(components.map(|value| value as f32)),
            Some((0, _)) => Texel::Uint(components.map(|value| value as u32)),
            Some(_) => Texel::Int(components.map(|value| value as i32)),
        }
    }

    /// Checks that `texel` is of this format's kind and fits its channels.
    pub(super) fn admit(self, texel: Texel) -> Result<Components, ImageError> {
        let (values, (lowest, highest)) = match (texel, self.channel.integer_range()) {
            (Texel::Float(values), None) => return Ok(values.map(f64::from)),
            (Texel::Uint(values), Some(range @ (0, _))) => (values.map(i64::from), range),
            (Texel::Int(values), Some(range @ (..0, _))) => (values.map(i64::from), range),
            _ => return Err(ImageError::TexelKind(self)),
        };
        let mut stored = self.order.components().iter().map(|&component| values[component]);
        match stored.find(|value| !(lowest..=highest).contains(value)) {
            Some(value) => Err(ImageError::TexelRange { value, format: self }),
            None => Ok(values.map(|value| value as f64)),
        }
    }
}
