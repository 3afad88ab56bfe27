//! Boilerplate that the tile modules share.

/// Implements `Display` for an enum without data.
macro_rules! display_as {
    ($type:ty { $($variant:ident => $text:literal),* $(,)? }) => {
        impl core::fmt::Display for $type {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $text,)*
                })
            }
        }
    };
}

/// Declares a driver for one part of a tile. Deriving would demand `Copy` and `Debug` of the bus.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? } $(shows $shown:ident)?) => {
        $(#[$doc])*
        pub struct $name<'a, C, B> {
            tile: $crate::tile::Tile<'a, C, B>,
            $($field: $type,)*
        }

        impl<C, B> Clone for $name<'_, C, B> {
            #[inline]
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<C, B> Copy for $name<'_, C, B> {}

        impl<C, B> core::fmt::Debug for $name<'_, C, B> {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.tile)$(.field(&self.$shown))?.finish()
            }
        }

        impl<'a, C, B> $name<'a, C, B> {
            /// The tile that this is part of.
            #[inline]
            pub fn tile(self) -> $crate::tile::Tile<'a, C, B> {
                self.tile
            }
        }
    };
}
