//! The design that gives back what it is sent.

use aie_hal::tile::{self, ChannelId, Description, Port as SwitchPort};
use aie_hal::{Bytes, Col, Row, TileId};

use super::config::Config;
use super::dataflow::{Component, Dataflow, Dependence};
use super::format::Found;
use super::handover::{Span, start_chain, start_empty};
use super::recording::RecordingArray;
use super::{Image, Port, Program, ProgramError, Result};

impl Program {
    /// A design that needs no core: what enters port `in` comes out of port `out`.
    ///
    /// The data passes through the memories of the lowest `tiles` tiles of `col`, in objects of
    /// `object` bytes with two buffers in each tile, so transfers must be whole objects. With no
    /// tiles it turns round in the shim's switch.
    ///
    /// There is an image for each chip, which stops at the top of its column. `col` must have shim
    /// DMA on a VCK5000; on a chip where it has none, the image lies in a low column.
    ///
    /// # Errors
    /// If no chip has that many tiles, `col` has no shim DMA, or two objects do not fit a tile.
    pub fn pass_through(col: Col, tiles: u8, object: Bytes) -> Result<Self> {
        if Description::ALL.iter().all(|chip| tiles >= chip.rows()) {
            let cause = format!("no chip has {tiles} tiles above a shim");
            return Err(ProgramError::Unsupported(cause));
        }
        let image = |chip: &'static Description, col| {
            design(chip, col, tiles.min(chip.rows() - 1), object).map(Image::of)
        };
        let mut found = Found::built(image(Description::XCVC1902, col)?);
        for chip in [Description::NPU1, Description::NPU2, Description::XCVE2802] {
            let fallback = chip.shim_dma_columns().find(|col| col.0 > 0).unwrap_or(col);
            found.images.push(image(chip, if chip.has_shim_dma(col) { col } else { fallback })?);
        }
        Ok(Self::of(found))
    }
}

fn design(chip: &'static Description, col: Col, tiles: u8, object: Bytes) -> Result<Config> {
    let (input, output) = (ChannelId::mm2s(0), ChannelId::s2mm(0));
    let mut builder = Program::builder(chip);
    builder.configure(|array| {
        let shim = array.shim(col)?;
        let (source, sink) = (shim.link_dma(input)?, shim.link_dma(output)?);
        let switch = array.tile(TileId::shim(col))?.switch();
        if tiles == 0 {
            return switch.connect(source, sink);
        }
        switch.connect(source, SwitchPort::north(0))?;
        switch.connect(SwitchPort::north(0), sink)?;
        (1..=tiles)
            .try_for_each(|row| relay(array, TileId::new(col, Row(row)), object, row == tiles))
    })?;
    // A switch passes on each word by itself.
    let object = Some(if tiles == 0 { Bytes(4) } else { object });
    builder.port(Port { object, ..Port::new("in", col, input) })?;
    builder.port(Port { object, ..Port::new("out", col, output) })?;
    let component = Component {
        inputs: vec!["in".into()],
        outputs: vec![("out".into(), vec![Dependence { port: "in".into(), lead: 0 }])],
        ..Component::default()
    };
    Ok(Config { dataflow: Some(Dataflow { components: vec![component] }), ..builder.finish()? })
}

/// Takes objects from the south into memory, and sends them on north; or back, if `turns`.
fn relay(array: &RecordingArray, id: TileId, size: Bytes, turns: bool) -> Result<(), tile::Error> {
    let tile = array.tile(id)?;
    let (south, north, dma) = (SwitchPort::south(0), SwitchPort::north(0), SwitchPort::dma(0));
    tile.switch().connect(south, dma)?;
    tile.switch().connect(dma, if turns { south } else { north })?;
    if !turns {
        tile.switch().connect(north, south)?;
    }
    let half = tile.data_memory()?.size().0 / 2;
    let span = |buffer| Span {
        descriptor: tile::Descriptor::local(Bytes(u64::from(buffer) * half), size),
        first_lock: 0,
        buffer,
        takes: 1,
        gives: 1,
    };
    let spans = [0, 1].map(span);
    start_empty(array, id, 0, 2)?;
    start_chain(array, id, (ChannelId::s2mm(0), 0), &spans, 0)?;
    start_chain(array, id, (ChannelId::mm2s(0), 2), &spans, 0)
}
