//! File reads and writes that the device submits itself, through a Linux io_uring.
//!
//! The host describes a ring with a [`RingLayout`], lays out [`Request`]s, and sends one
//! [`StorageBatch`](crate::aql::command::StorageBatch) packet. On the device a [`Batch`] then
//! turns each request into a [`Submission`], and each completion into an [`Outcome`] at the
//! request's index. The other end of the [`Ring`] is the kernel, or a host thread in its place.
//!
//! `docs/storage.md` has the layouts.

mod batch;
mod entry;
mod ring;

pub use batch::{Batch, Turn};
pub use entry::{Outcome, Request, Submission};
pub use ring::{Resolve, Ring, RingLayout};
