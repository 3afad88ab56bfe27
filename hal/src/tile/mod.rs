//! Tile drivers.
