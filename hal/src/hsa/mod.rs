//! The HAL's pools, queues and signals over an HSA runtime library.
//!
//! Given a function table from `hsa-sys`, allocating, syncing and translating are the same calls
//! as on [mapped board memory](crate::mem):
//!
//! ```
//! use aie_hal::aql::{Caller, Ring};
//! use aie_hal::hsa::{AgentKind, Runtime};
//! use aie_hal::mem::Buffer;
//! # mod stand_in { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/streams/stand_in.rs")); }
//! # let (api, mut deadline) = (stand_in::api(), aie_hal::wait::NoWait);
//!
//! // SAFETY: `api` is the table of an HSA runtime, from `Api::load` or `Api::linked`.
//! let runtime = unsafe { Runtime::new(&api) }?;
//! let agent = runtime.agent(AgentKind::Aie, 0)?;
//! let pool = agent.global_pool()?;
//! let ring = Ring::new(agent.queue()?)?;
//! let mut caller = Caller::new(&ring, agent.signal(0)?);
//!
//! let samples = Buffer::from_slice(&pool, &[1u32, 2, 3, 4])?;
//! samples.sync_for_device();
//! let address = samples.device_address(&mut caller, &mut deadline)?;
//! assert_eq!(address.0 >> 32, 8);
//! # Ok::<(), Box<dyn core::error::Error>>(())
//! ```
//!
//! Every object counts as a user of the runtime, so they may be dropped in any order.

#![allow(unsafe_code)]

mod agent;
mod pool;
mod queue;
mod runtime;
mod signal;

pub use agent::{Agent, AgentKind};
pub use hsa_sys::Api;
pub use pool::HsaPool;
pub use queue::HsaQueue;
pub use runtime::{HsaError, Runtime};
pub use signal::HsaSignal;
