//! What the host keeps for a loaded design, so that each job's stream stands on its own and is
//! written only once.

use std::collections::VecDeque;
use std::sync::Arc;

use aie_hal::aql::command::Channel;
use aie_hal::pattern::Pattern;
use aie_hal::tile::ChannelId;
use aie_hal::{Col, RegAddr};
use aie_program::Instructions;
use aie_program::internal::{Config, Mark, Switches, TileWrite};

use super::launch::Line;
use crate::backend::{Order, TransferSpec};
use crate::error::Result;
use crate::sync::Mutex;

const STATE_LOST: &str = "the driver has loaded the design again, as it does after sleep, to share \
    the NPU and if the process is stopped for 5 s, and the state that earlier jobs left is gone";
const ANY_STATE_LOST: &str = "the driver has loaded the design again, as it does after sleep, to \
    share the NPU and if the process is stopped for 5 s, and any state that earlier jobs left is \
    gone. If its jobs leave none, load it as `Program::stateless`";

/// The latest few values, for a host that goes round a handful of different jobs.
pub(crate) struct Recent<K, V>(VecDeque<(K, V)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K, V: Clone> Recent<K, V> {
    const LIMIT: usize = 8;

    pub(crate) fn find(&self, is_wanted: impl Fn(&K) -> bool) -> Option<V> {
        self.0.iter().find(|(key, _)| is_wanted(key)).map(|(_, value)| value.clone())
    }

    pub(crate) fn insert(&mut self, key: K, value: V) -> V {
        self.0.truncate(Self::LIMIT - 1);
        self.0.push_front((key, value.clone()));
        value
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

type Transfers = Vec<(Col, ChannelId, Pattern)>;
type Leads = Vec<(Col, ChannelId, u64)>;

pub(super) struct Session {
    pub(super) has_state: bool,
    pub(super) is_fallible: bool,
    pub(super) line: Arc<Mutex<Line>>,
    /// See [`Submission::mark`](super::Submission::mark).
    pub(super) guard: Option<(RegAddr, &'static str)>,
    switches: Option<Switches>,
    /// What has been written to its parameters since it was loaded, oldest first.
    parameters: Vec<TileWrite>,
    written: Recent<(Vec<(Channel, Order)>, Leads), Instructions>,
    prepared: Recent<(Arc<[u8]>, Mark), Instructions>,
}

impl Session {
    pub(super) fn new(design: &Config) -> Self {
        let (line, switches, parameters, written, prepared) = Default::default();
        let (has_state, is_fallible) = (design.has_state(), design.can_fail());
        let cause = if design.pdi.is_some() { ANY_STATE_LOST } else { STATE_LOST };
        let guard = design.mark_address().map(|address| (address, cause));
        Self { has_state, is_fallible, line, guard, switches, parameters, written, prepared }
    }

    pub(super) fn stream_for(
        &mut self,
        design: &Config,
        transfers: &[TransferSpec],
        ahead: Leads,
    ) -> Result<Instructions> {
        let is_same = |known: &[(Channel, Order)]| {
            let given = transfers.iter().map(|it| (&it.channel, &it.order));
            known.iter().map(|(channel, order)| (channel, order)).eq(given)
        };
        if let Some(stream) = self.written.find(|known| is_same(&known.0) && known.1 == ahead) {
            return Ok(stream);
        }
        let in_full = |TransferSpec { channel, order, .. }: &TransferSpec| {
            let id = ChannelId::new(channel.direction, channel.index);
            Ok((channel.col, id, order.pattern()?.into_owned()))
        };
        let stream = transfers.iter().map(in_full).collect::<Result<_>>()?;
        let stream = self.write(design, &[], stream, &ahead)?;
        let known = transfers.iter().map(|it| (it.channel, it.order.clone())).collect();
        Ok(self.written.insert((known, ahead), stream))
    }

    pub(super) fn write(
        &mut self,
        design: &Config,
        writes: &[TileWrite],
        transfers: Transfers,
        ahead: &[(Col, ChannelId, u64)],
    ) -> Result<Instructions> {
        let switches = self.switches.get_or_insert_with(|| Switches::of(design));
        Ok(design.instructions(switches, writes, transfers, ahead)?)
    }

    /// Has every later stream make `write` first.
    pub(super) fn set_parameter(&mut self, write: TileWrite) {
        let end = |it: &TileWrite| it.offset.0 + it.bytes.len() as u64;
        self.parameters.retain(|old| {
            old.tile != write.tile || old.offset < write.offset || end(old) > end(&write)
        });
        self.parameters.push(write);
        self.prepared.clear();
        self.outdate_commands();
    }

    /// Has every later stream check that the design has not been loaded again.
    pub(super) fn gain_state(&mut self) {
        if !std::mem::replace(&mut self.has_state, true) {
            self.outdate_commands();
        }
    }

    fn outdate_commands(&self) {
        self.line.lock().version += 1;
    }

    /// `stream` as it must run on a design that may just have been loaded again.
    pub(super) fn prepare(
        &mut self,
        design: &Config,
        mark: Mark,
        stream: &Instructions,
    ) -> Result<Instructions> {
        let bytes = stream.shared();
        match self.prepared.find(|(known, kind)| Arc::ptr_eq(known, &bytes) && *kind == mark) {
            Some(prepared) => Ok(prepared),
            None => {
                let prepared = design.prepend(mark, &self.parameters, stream)?;
                Ok(self.prepared.insert((bytes, mark), prepared))
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.outdate_commands();
    }
}
