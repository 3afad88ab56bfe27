//! `hsa[:LIBRARY]`: the AIE agent of an HSA runtime, such as AMD's ROCr for the VCK5000.
//!
//! The library is loaded when it is asked for, so nothing needs ROCm to build.

#![allow(unsafe_code)]

use std::path::{Path, PathBuf};

use aie_hal::hsa::{AgentKind, Api, HsaError, Runtime};
use libloading::Library;

use super::aql::{Connection, Link};
use super::{Name, Role, amdair, pci};
use crate::error::Result;
use crate::sync::Mutex;

pub(crate) const DEFAULT_LIBRARY: &str = "libhsa-runtime64.so.1";

struct Hsa {
    /// AMD's runtime would give a second process a queue that nobody serves.
    _claim: Option<pci::Claim>,
}

impl Link for Hsa {}

/// The functions of a library, which then stays loaded: runtimes leave threads and handlers behind.
pub(crate) fn load(library: Option<&Path>) -> Result<&'static Api, String> {
    static LOADED: Mutex<Vec<(PathBuf, &Api)>> = Mutex::new(Vec::new());
    let path = library.unwrap_or(DEFAULT_LIBRARY.as_ref());
    let mut loaded = LOADED.lock();
    if let Some((_, api)) = loaded.iter().find(|(known, _)| known == path) {
        return Ok(api);
    }
    // SAFETY: whoever names a library as an HSA runtime vouches for its code and its functions.
    let api = unsafe {
        let library = Library::new(path).map_err(|error| error.to_string())?;
        let find = |name: &[u8]| library.get(name).map_or(std::ptr::null(), |symbol| *symbol);
        let api = Api::load(|name| find(name.to_bytes_with_nul()))
            .map_err(|missing| format!("{}: {missing}", path.display()))?;
        std::mem::forget(library);
        &*Box::leak(Box::new(api))
    };
    loaded.push((path.into(), api));
    Ok(api)
}

pub(super) fn connect(name: &Name, library: Option<&Path>, role: Role) -> Result<Connection> {
    if role == Role::Observer {
        return Err(amdair::no_observer(name));
    }
    let api = load(library).map_err(|reason| name.setup_refusal(reason))?;
    let card = Path::new(amdair::FUNCTION);
    let claim = card.exists().then(|| pci::claim(name, card)).transpose()?;

    // SAFETY: as in `load`, and the library is never unloaded.
    let runtime = unsafe { Runtime::new(api) };
    let runtime = runtime.map_err(|error| name.setup_refusal(error.to_string()))?;
    let refusal = |error: HsaError| {
        let words = match error {
            HsaError::Call { status, .. } => runtime.describe(status),
            _ => None,
        };
        name.setup_refusal(words.map_or(error.to_string(), |words| format!("{error} ({words})")))
    };
    let agent = runtime.agent(AgentKind::Aie, 0).map_err(refusal)?;
    // Only one: the driver gives a process one doorbell that the firmware reads, that of queue 1.
    let queue = agent.queue().map_err(refusal)?;
    Ok(Connection {
        queues: vec![(1, Box::new(queue))],
        pool: Box::new(agent.global_pool().map_err(refusal)?),
        control: None,
        link: Box::new(Hsa { _claim: claim }),
    })
}
