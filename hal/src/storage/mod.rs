//! File reads and writes that the device submits itself, through a Linux io_uring.
//!
//! The host describes a ring with a [`RingLayout`], lays out [`Request`]s, and sends one
//! [`StorageBatch`](crate::aql::command::StorageBatch) packet. The command processor then turns
//! each request into a submission, and each completion into an [`Outcome`] at the request's index.
//! The other end of the ring is the kernel, or a host thread in its place.
//!
//! The manual's `storage.md` has the layouts.

mod batch;
mod entry;
mod ring;

pub use entry::{Outcome, Request};
pub use ring::RingLayout;
// The ring's two ends, for the firmware and the runtime. Free to change in any release.
#[doc(hidden)]
pub use {batch::Batch, entry::Submission, ring::Resolve, ring::Ring};
