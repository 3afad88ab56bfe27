//! Memory that a device shares with us: views of it, pools that hand it out, and typed buffers.

mod view;

pub use view::{AccessError, Scalar, View, fence};
