//! PNG files of every colour type, as texels of four channels.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use aie_runtime::image::{Channel, Format, Order};
use anyhow::{Result, ensure};
use png::{BitDepth, ColorType, Decoder, Encoder, Info, Transformations};

/// The largest picture that is decoded.
const MOST_BYTES: usize = 1 << 30;

/// Four little-endian channels to a texel. Those that the colour type lacks are zero.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Picture {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) colour: ColorType,
    /// 8 or 16 bits.
    pub(crate) depth: BitDepth,
    pub(crate) texels: Vec<u8>,
}

impl Picture {
    pub(crate) fn format(&self) -> Format {
        let wide = self.depth == BitDepth::Sixteen;
        Format::new(Order::Rgba, if wide { Channel::U16 } else { Channel::U8 })
    }

    /// Reads a file, and what it says about its colours. A palette becomes RGB, a transparent
    /// colour becomes alpha, and fewer than 8 bits become 8: a blur needs the values in between.
    pub(crate) fn open(path: &Path) -> Result<(Self, Info<'static>)> {
        let mut decoder = Decoder::new(BufReader::new(File::open(path)?));
        decoder.set_transformations(Transformations::EXPAND);
        let mut reader = decoder.read_info()?;
        ensure!(
            !reader.info().is_animated(),
            "it is animated, and only still pictures are blurred"
        );
        let size = reader.output_buffer_size().unwrap_or(usize::MAX);
        ensure!(size <= MOST_BYTES, "it holds more than 1 GiB of pixels");
        let mut samples = vec![0; size];
        let frame = reader.next_frame(&mut samples)?;
        samples.truncate(frame.buffer_size());

        let (colour, depth) = (frame.color_type, frame.bit_depth);
        let channel = depth as usize / 8;
        samples.chunks_mut(channel).for_each(<[u8]>::reverse);
        let pixels = samples.chunks(colour.samples() * channel);
        let texels =
            pixels.flat_map(|pixel| pixel.iter().chain(&[0; 6]).take(4 * channel).copied());
        let (width, height) = (frame.width, frame.height);
        Ok((Self { width, height, colour, depth, texels: texels.collect() }, reader.info().clone()))
    }

    /// Writes a file, whole or not at all, in the colour space of `like`.
    pub(crate) fn save(&self, path: &Path, like: Info<'static>) -> Result<()> {
        let channel = self.depth as usize / 8;
        let pixels =
            self.texels.chunks(4 * channel).map(|texel| &texel[..self.colour.samples() * channel]);
        let mut samples: Vec<u8> = pixels.flatten().copied().collect();
        samples.chunks_mut(channel).for_each(<[u8]>::reverse);

        let mut info = Info::with_size(self.width, self.height);
        (info.color_type, info.bit_depth) = (self.colour, self.depth);
        (info.source_gamma, info.source_chromaticities) = (like.gama_chunk, like.chrm_chunk);
        (info.srgb, info.icc_profile, info.pixel_dims) =
            (like.srgb, like.icc_profile, like.pixel_dims);
        let mut encoded = Vec::new();
        let mut writer = Encoder::with_info(&mut encoded, info)?.write_header()?;
        writer.write_image_data(&samples)?;
        writer.finish()?;

        Ok(aie_runtime::OutputFile::replace(path, &encoded)?)
    }
}
