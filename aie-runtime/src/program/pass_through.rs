//! The design that gives back what it is sent.

use aie_hal::tile::{self, Array, ChannelId, Description, Descriptor, Port as SwitchPort};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, Row, TileId};

use super::{Port, Program, Recording, Result};

impl Program {
    /// A VCK5000 design that needs no core: what enters port `in` comes out of port `out`.
    ///
    /// The data passes through the memories of the lowest `tiles` tiles of `col`, in objects of
    /// `object` bytes with two buffers in each tile, so transfers must be whole objects. With no
    /// tiles it turns round in the shim's switch.
    pub fn pass_through(col: Col, tiles: u8, object: Bytes) -> Result<Self> {
        let (input, output) = (ChannelId::mm2s(0), ChannelId::s2mm(0));
        let mut builder = Self::builder(Description::XCVC1902);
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
        let object = (tiles > 0).then_some(object);
        builder.port(Port { object, ..Port::new("in", col, input) })?;
        builder.port(Port { object, ..Port::new("out", col, output) })?;
        builder.build()
    }
}

/// Takes objects from the south into memory, and sends them on north; or back, if `turns`.
fn relay(
    array: &Array<&'static Description, Recording>,
    id: TileId,
    object: Bytes,
    turns: bool,
) -> Result<(), tile::Error> {
    const EMPTY: i8 = 0;
    const FULL: i8 = 1;
    let tile = array.tile(id)?;
    let (south, north, dma) = (SwitchPort::south(0), SwitchPort::north(0), SwitchPort::dma(0));
    tile.switch().connect(south, dma)?;
    tile.switch().connect(dma, if turns { south } else { north })?;
    if !turns {
        tile.switch().connect(north, south)?;
    }
    let half = tile.data_memory()?.size().0 / 2;
    for (channel, first, before, after) in
        [(ChannelId::s2mm(0), 0, EMPTY, FULL), (ChannelId::mm2s(0), 2, FULL, EMPTY)]
    {
        for buffer in 0..2 {
            let descriptor = Descriptor::local(Bytes(u64::from(buffer) * half), object)
                .acquiring(buffer, before)
                .releasing(buffer, after)
                .then(first + (1 - buffer));
            tile.slot(first + buffer)?.write(&descriptor)?;
        }
        let channel = tile.channel(channel)?;
        channel.push(first, NoWait)?;
        channel.set_control(true)?;
    }
    Ok(())
}
