//! Typed access to a row's arguments.

use aie_hal::tile::{self, ChannelId, Event, PacketHeader, Port, WireBundle};
use aie_hal::{Bytes, Col, Direction, Row, TileId};
use anyhow::anyhow;
use serde_json::Value;

/// Why an operation did not run to its end.
pub(super) enum Stop {
    /// The HAL returned an error, or its types cannot express the input.
    Refused(String),
    /// The row does not follow the format.
    BadRow(anyhow::Error),
}

impl From<tile::Error> for Stop {
    fn from(error: tile::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

pub(super) type Outcome<T = ()> = Result<T, Stop>;

/// A JSON object of arguments.
#[derive(Clone, Copy)]
pub(super) struct Args<'a>(pub(super) &'a Value);

impl<'a> Args<'a> {
    pub(super) fn malformed(self, key: &str) -> Stop {
        Stop::BadRow(anyhow!("`{key}` cannot be {}", self.0[key]))
    }

    pub(super) fn get(self, key: &str) -> Option<Self> {
        self.0.get(key).filter(|value| !value.is_null()).map(Args)
    }

    /// Converts the object under `key`, if there is one.
    pub(super) fn optional<T>(
        self,
        key: &str,
        convert: impl FnOnce(Self) -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        self.get(key).map(convert).transpose()
    }

    pub(super) fn number<T: TryFrom<i64>>(self, key: &str) -> Outcome<T> {
        let number = self.0[key].as_i64().ok_or_else(|| self.malformed(key))?;
        T::try_from(number).map_err(|_| Stop::Refused(format!("{key} {number} exceeds its type")))
    }

    pub(super) fn optional_number<T: TryFrom<i64>>(self, key: &str) -> Outcome<Option<T>> {
        self.optional(key, |_| self.number(key))
    }

    /// An absent flag is off.
    pub(super) fn flag(self, key: &str) -> Outcome<bool> {
        self.get(key).map_or(Ok(false), |flag| flag.0.as_bool().ok_or_else(|| self.malformed(key)))
    }

    pub(super) fn text(self, key: &str) -> Outcome<&'a str> {
        self.0[key].as_str().ok_or_else(|| self.malformed(key))
    }

    /// An absent list is empty.
    pub(super) fn list(self, key: &str) -> Outcome<&'a [Value]> {
        let list =
            self.optional(key, |list| list.0.as_array().ok_or_else(|| self.malformed(key)))?;
        Ok(list.map_or(&[], Vec::as_slice))
    }

    pub(super) fn choice<T: Copy>(self, key: &str, choices: &[(&str, T)]) -> Outcome<T> {
        let chosen = choices.iter().find(|(name, _)| self.0[key] == *name);
        chosen.map(|&(_, value)| value).ok_or_else(|| self.malformed(key))
    }

    pub(super) fn bytes(self, key: &str) -> Outcome<Bytes> {
        self.number(key).map(Bytes)
    }

    pub(super) fn event(self, key: &str) -> Outcome<Event> {
        self.number(key).map(Event)
    }

    pub(super) fn tile(self) -> Outcome<TileId> {
        Ok(TileId::new(Col(self.number("col")?), Row(self.number("row")?)))
    }

    pub(super) fn channel(self) -> Outcome<ChannelId> {
        let directions = [("s2mm", Direction::S2mm), ("mm2s", Direction::Mm2s)];
        Ok(ChannelId::new(self.choice("direction", &directions)?, self.number("channel")?))
    }

    pub(super) fn port(self, key: &str) -> Outcome<Port> {
        let port = Args(&self.0[key]);
        let bundle =
            WireBundle::ALL.into_iter().find(|bundle| port.0["bundle"] == bundle.to_string());
        Ok(Port {
            bundle: bundle.ok_or_else(|| self.malformed(key))?,
            index: port.number("index")?,
        })
    }

    pub(super) fn packet_header(self) -> Outcome<PacketHeader> {
        Ok(PacketHeader { id: self.number("id")?, kind: self.number("type")? })
    }

    pub(super) fn hex(self, key: &str) -> Outcome<Vec<u8>> {
        let text = self.text(key)?;
        let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
        (0..text.len()).step_by(2).map(|at| byte(at).ok_or_else(|| self.malformed(key))).collect()
    }
}
