//! The element types that ports, buffers and globals can be declared with.

use std::fmt;

use aie_hal::mem::Element;
use half::{bf16, f16};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that has an [`ElementType`]: a primitive number, [`f16`](struct@f16) or [`bf16`].
pub trait Typed: Element + sealed::Sealed {
    /// Its name in programs and files.
    const TYPE: ElementType;
}

macro_rules! element_types {
    ($($variant:ident($rust:ident) = $code:literal,)*) => {
        /// The type of one element. It prints as Rust spells it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", stringify!($rust), "`")] $variant = $code,)*
        }

        impl ElementType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The size of one element in bytes.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$rust>(),)*
                }
            }

            /// The name that Rust gives the type.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($rust),)*
                }
            }

            #[doc(hidden)]
            pub fn type_id(self) -> std::any::TypeId {
                match self {
                    $(Self::$variant => std::any::TypeId::of::<$rust>(),)*
                }
            }

            /// The bytes of the number that `text` spells in decimal, if the type can hold it.
            pub(crate) fn encode(self, text: &str) -> Option<Vec<u8>> {
                match self {
                    $(Self::$variant => Some(text.parse::<$rust>().ok()?.to_le_bytes().to_vec()),)*
                }
            }
        }

        $(impl sealed::Sealed for $rust {})*

        $(impl Typed for $rust {
            const TYPE: ElementType = ElementType::$variant;
        })*
    };
}

// The numbers are stored in saved programs.
element_types! {
    I8(i8) = 1,
    U8(u8) = 2,
    I16(i16) = 3,
    U16(u16) = 4,
    I32(i32) = 5,
    U32(u32) = 6,
    I64(i64) = 7,
    U64(u64) = 8,
    F16(f16) = 9,
    Bf16(bf16) = 10,
    F32(f32) = 11,
    F64(f64) = 12,
}

impl ElementType {
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
