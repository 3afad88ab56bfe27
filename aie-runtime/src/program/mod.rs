//! Designs: what goes on which tile.
