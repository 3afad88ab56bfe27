//! File reads and writes that the device submits itself, through a Linux io_uring.
//!
//! The host describes a ring with a [`RingLayout`], lays out [`Request`]s, and sends one
//! [`StorageBatch`](crate::aql::command::StorageBatch) packet. The command processor then turns
//! each request into a submission, and each completion into an [`Outcome`] at the request's index.
//! The other end of the ring is the kernel, or a host thread in its place.
//!
//! # On the wire
//!
//! Function 0x220 takes the host addresses of the ring layout, the requests and the outcomes in its
//! first three operands. The fourth has the count in bits 31:0, and "exact" in bit 32.
//!
//! | Structure | Layout (`name@offset:size`, in bytes) |
//! |---|---|
//! | Request, 32 bytes | file offset@0:8, payload offset@8:8, file index@16:4, operation@20:4 (4 read, 5 write), length@24:4 |
//! | Outcome, 4 bytes | the bytes moved, or a negated error number. -2^31 is "not started" and -2^31 + 1 "in flight" |
//! | Ring layout, 72 bytes | 8 bytes each: owner, submission entries, submission tail, completion entries, completion head, completion tail, payload address, payload size. Then 4 bytes each: the two entry counts |
//!
//! The device writes each request as a 64-byte entry at `ticket & mask`, with its index as user
//! data, and publishes the tail with release order. Tickets wrap at 2^32. At most one ring of
//! requests is in flight, so a longer batch flows through, and the other queues are served between
//! turns.
//!
//! A batch sets the owner word when it starts and clears it when it has drained. Each ring therefore
//! has one publisher and one consumer.
//!
//! | Status | Cause |
//! |---|---|
//! | `BUSY` | the owner word is set, or the ring holds requests of an earlier batch |
//! | `MALFORMED` | an entry count is not a power of two; or a completion's index is out of range or repeated, or its count is more than was asked |
//! | `IO_FAILED` | a request of an exact batch fell short |

mod batch;
mod entry;
mod ring;

pub use entry::{Outcome, Request};
pub use ring::RingLayout;
// The ring's two ends, for the firmware and the runtime. Free to change in any release.
#[doc(hidden)]
pub use {batch::Batch, entry::Submission, ring::Resolve, ring::Ring};
