//! How foreign types travel between a served board and its clients.

use std::sync::{Mutex, PoisonError};

use aie_hal::tile::ChannelId;
use aie_hal::{Col, DeviceAddr, Direction, Row, TileId};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(remote = "Col")]
struct Column(u8);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Row")]
struct TileRow(u8);

#[derive(Serialize, Deserialize)]
#[serde(remote = "TileId")]
pub(crate) struct Tile {
    #[serde(with = "Column")]
    col: Col,
    #[serde(with = "TileRow")]
    row: Row,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "DeviceAddr")]
pub(crate) struct Address(u64);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Direction")]
enum ChannelDirection {
    S2mm,
    Mm2s,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ChannelId")]
pub(crate) struct DmaChannel {
    #[serde(with = "ChannelDirection")]
    direction: Direction,
    index: u8,
}

pub(crate) mod switch_port {
    use aie_hal::tile::Port;
    use aie_hal::tile::WireBundle::{Control, Core, Dma, East, Fifo, North, South, Trace, West};

    use super::{Deserialize, Deserializer, Error, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(port: &Port, to: S) -> Result<S::Ok, S::Error> {
        (port.bundle.to_string(), port.index).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Port, D::Error> {
        let (name, index) = <(String, u8)>::deserialize(from)?;
        let mut bundles = [Core, Dma, Control, Fifo, South, West, North, East, Trace].into_iter();
        let bundle = bundles.find(|bundle| bundle.to_string() == name);
        Ok(Port { bundle: bundle.ok_or_else(|| D::Error::custom("no such port"))?, index })
    }
}

pub(crate) mod optional_tile {
    use super::{Deserialize, Deserializer, Serialize, Serializer, Tile, TileId};

    #[derive(Serialize, Deserialize)]
    struct Present(#[serde(with = "Tile")] TileId);

    pub(crate) fn serialize<S: Serializer>(
        tile: &Option<TileId>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        tile.map(Present).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<TileId>, D::Error> {
        Ok(Option::deserialize(from)?.map(|Present(tile)| tile))
    }
}

/// One of the model's fixed phrases. The alias keeps serde from borrowing it from its input.
pub(crate) type Phrase = &'static str;

/// Keeps one copy of each phrase for good. The model has a few dozen.
pub(crate) fn phrase<'de, D: Deserializer<'de>>(from: D) -> Result<Phrase, D::Error> {
    const MAX_PHRASES: usize = 256;
    static KNOWN: Mutex<Vec<Phrase>> = Mutex::new(Vec::new());
    let text = String::deserialize(from)?;
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(phrase) = known.iter().find(|phrase| **phrase == text) {
        return Ok(phrase);
    }
    if known.len() == MAX_PHRASES {
        return Err(D::Error::custom("too many distinct phrases"));
    }
    let phrase: Phrase = text.leak();
    known.push(phrase);
    Ok(phrase)
}
