//! A snapshot as a JSON file. It is one object, of at most 16 MiB:
//!
//! | Member | Holds |
//! |---|---|
//! | `format`, `version` | `"aie-snapshot"`, 1 |
//! | `chip` | the chip's name |
//! | `tiles` | for every tile, `tile` as `[column, row]` and `words`, the registers of the HAL's `tile::Snapshot` |
//! | `names`, `owed` | names, and words yet to move, by keys such as `6.1`, `6.1.lock3` and `6.0.mm2s1` |
//! | `moving` | whether anything changed between two looks |
//! | `incidents`, `overflows` | the virtual board's incidents, and the stacks that have lost their guards: each a `tile` and a `text` |

use std::collections::BTreeMap;
use std::path::Path;

use aie_hal::tile::{self, Description};
use aie_hal::{Col, Row, TileId};
use serde_json::{Value, json};

use super::Snapshot;
use super::names::Names;
use crate::error::{Error, Result};
use aie_program::OutputFile;
use aie_program::internal::printable;

const FORMAT: &str = "aie-snapshot";
const VERSION: u64 = 1;
/// Several times what the largest array takes, even when reformatted with indents.
const MAX_FILE_BYTES: u64 = 16 << 20;

impl Snapshot {
    /// Writes the snapshot to `path`. A failure leaves any old file as it was.
    ///
    /// # Errors
    /// [`Error::Io`] if the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let place = |tile: TileId| json!([tile.col.0, tile.row.0]);
        let tiles =
            self.tiles.values().map(|it| json!({"tile": place(it.tile()), "words": it.words()}));
        let remark = |(tile, text): &(Option<_>, _)| json!({"tile": tile.map(place), "text": text});
        let file = json!({
            "format": FORMAT,
            "version": VERSION,
            "chip": self.chip.name(),
            "moving": self.moving,
            "names": self.names.0,
            "owed": self.owed,
            "incidents": self.incidents.iter().map(remark).collect::<Vec<_>>(),
            "overflows": self.overflows.iter().map(remark).collect::<Vec<_>>(),
            "tiles": tiles.collect::<Vec<_>>(),
        });
        OutputFile::replace(path.as_ref(), format!("{file}\n").as_bytes())
            .map_err(Error::io(format!("write {:?}", path.as_ref())))
    }

    /// Reads a snapshot that [`save`](Self::save) wrote.
    ///
    /// # Errors
    /// [`Error::Io`] if the file cannot be read or is over 16 MiB, and [`Error::Invalid`] if it is
    /// not a snapshot.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = aie_program::internal::read_at_most(path, MAX_FILE_BYTES)
            .map_err(Error::io(format!("read {path:?}")))?;
        parse(&bytes)
            .map_err(|cause| Error::Invalid(format!("{path:?} is not a snapshot: {cause}")))
    }
}

fn parse(bytes: &[u8]) -> Result<Snapshot, String> {
    let text = aie_program::internal::decode_text(bytes);
    let file: Value = serde_json::from_str(&text).map_err(|cause| cause.to_string())?;
    if file["format"] != FORMAT {
        return Err(format!("its `format` is not \"{FORMAT}\""));
    }
    if file["version"] != VERSION {
        return Err(format!(
            "it has version {}, and this release reads {VERSION}",
            file["version"]
        ));
    }
    let chip =
        file["chip"].as_str().and_then(Description::by_name).ok_or("its `chip` is unknown")?;
    let mut tiles = BTreeMap::new();
    for (n, entry) in file["tiles"].as_array().ok_or("it has no `tiles`")?.iter().enumerate() {
        let (id, words) = (place(&entry["tile"]).zip(numbers::<u32>(&entry["words"])))
            .ok_or_else(|| format!("entry {n} of `tiles` lacks a place or 32-bit words"))?;
        tiles.insert(
            id,
            tile::Snapshot::from_words(chip, id, &words).map_err(|cause| cause.to_string())?.into(),
        );
    }
    if let Some(missing) = chip.tiles().find(|tile| !tiles.contains_key(tile)) {
        return Err(format!("tile {missing} is missing"));
    }
    let members = |name: &str| file[name].as_object().into_iter().flatten();
    let remark =
        |it: &Value| Some((place(&it["tile"]), printable(it["text"].as_str()?.as_bytes())));
    let remarks = |name: &str| file[name].as_array().into_iter().flatten().filter_map(remark);
    Ok(Snapshot {
        chip,
        tiles,
        names: Names::from_untrusted(
            members("names").filter_map(|(key, name)| Some((&**key, name.as_str()?))),
        ),
        owed: members("owed")
            .filter_map(|(key, words)| Some((key.clone(), words.as_u64()?)))
            .collect(),
        moving: file["moving"] == true,
        incidents: remarks("incidents").collect(),
        overflows: remarks("overflows").collect(),
    })
}

fn numbers<T: TryFrom<u64>>(list: &Value) -> Option<Vec<T>> {
    list.as_array()?.iter().map(|number| number.as_u64()?.try_into().ok()).collect()
}

fn place(pair: &Value) -> Option<TileId> {
    let [col, row] = numbers(pair)?.try_into().ok()?;
    Some(TileId::new(Col(col), Row(row)))
}
