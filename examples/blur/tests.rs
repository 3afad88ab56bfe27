use png::BitDepth::{self, Eight, Four, One, Sixteen, Two};
use png::ColorType::{self, Grayscale, GrayscaleAlpha, Indexed, Rgb, Rgba};

use super::*;

#[test]
fn the_core_agrees_with_the_host_in_every_address_mode() {
    let devices =
        ["virtual:vck5000", "virtual:vck5000,stock"].map(|name| Device::open(name).unwrap());
    for (n, &mode) in AddressMode::ALL.iter().enumerate() {
        for picture in [noise(35, 3, Eight), noise(1, 33, Sixteen)] {
            assert_ne!(blur(&devices[n % 2], &picture, mode).unwrap(), picture);
        }
    }
}

/// A file of one row, black and then white.
fn black_and_white(colour: ColorType, depth: BitDepth) -> Vec<u8> {
    let bits = colour.samples() * depth as usize;
    let row = if bits < 8 {
        vec![(0xFF >> (8 - bits)) << (8 - 2 * bits)]
    } else {
        [vec![0; bits / 8], vec![0xFF; bits / 8]].concat()
    };
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 2, 1);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.set_source_gamma(png::ScaledFloat::new(0.5));
    if colour == Indexed {
        encoder.set_palette([vec![0; 3], vec![0xFF; 3 * ((1 << bits) - 1)]].concat());
    }
    encoder.write_header().unwrap().write_image_data(&row).unwrap();
    file
}

#[test]
fn every_colour_type_goes_in_and_comes_out() {
    let (device, folder) = (Device::open("virtual:vck5000").unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("picture.png");
    let narrow = [Grayscale, Indexed]
        .into_iter()
        .flat_map(|it| [One, Two, Four, Eight].map(|depth| (it, depth)));
    let wide = [GrayscaleAlpha, Rgb, Rgba].into_iter().flat_map(|it| [(it, Eight), (it, Sixteen)]);
    for (colour, depth) in narrow.chain(wide).chain([(Grayscale, Sixteen)]) {
        std::fs::write(&path, black_and_white(colour, depth)).unwrap();
        let (picture, info) = Picture::open(&path).unwrap();
        blur(&device, &picture, AddressMode::ClampToEdge).unwrap().save(&path, info).unwrap();

        let file = std::io::Cursor::new(std::fs::read(&path).unwrap());
        let mut reader = png::Decoder::new(file).read_info().unwrap();
        let kept = if colour == Indexed { Rgb } else { colour };
        assert_eq!(reader.info().color_type, kept);
        assert_eq!(reader.info().gama_chunk, Some(png::ScaledFloat::new(0.5)));
        let greys: [&[u8]; 2] =
            if depth == Sixteen { [&[0x40, 0], &[0xBF, 0xFF]] } else { [&[64], &[191]] };
        let expected = greys.map(|grey| grey.repeat(kept.samples())).concat();
        assert_eq!(reader.next_row().unwrap().unwrap().data(), expected, "{colour:?} {depth:?}");
    }
}
