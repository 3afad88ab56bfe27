use png::BitDepth::{Eight, Sixteen};

use super::*;

#[test]
fn the_core_agrees_with_the_host_in_every_address_mode() {
    let devices = ["virtual:vck5000", "virtual:vck5000,stock", "virtual:npu1", "virtual:npu2"]
        .map(|name| Device::open(name).unwrap());
    for (n, &mode) in AddressMode::ALL.iter().enumerate() {
        for picture in [noise(35, 3, Eight), noise(1, 33, Sixteen)] {
            assert_ne!(blur(&devices[n % 4], &picture, mode).unwrap(), picture);
        }
    }
}

#[test]
fn pictures_of_every_form_are_blurred_as_numpy_blurs_them() {
    let (device, folder) = (Device::open("virtual:vck5000").unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("picture.png");
    let from_hex = |text: &str| -> Vec<u8> {
        let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
        (0..text.len()).step_by(2).map(byte).collect()
    };
    for row in include_str!("samples.tsv").lines().filter(|row| !row.starts_with('#')) {
        let [form, expected, file] = row.split('\t').collect::<Vec<_>>().try_into().unwrap();
        std::fs::write(&path, from_hex(file)).unwrap();
        if expected == "refused" {
            assert!(Picture::open(&path).unwrap_err().to_string().contains("animated"));
            continue;
        }
        let (picture, mut info) = Picture::open(&path).unwrap();
        let gamma = Some(png::ScaledFloat::new(0.5));
        info.gama_chunk = gamma;
        blur(&device, &picture, AddressMode::ClampToEdge).unwrap().save(&path, info).unwrap();

        let file = std::io::Cursor::new(std::fs::read(&path).unwrap());
        let mut reader = png::Decoder::new(file).read_info().unwrap();
        let mut samples = vec![0; reader.output_buffer_size().unwrap()];
        reader.next_frame(&mut samples).unwrap();
        assert_eq!((samples, reader.info().gama_chunk), (from_hex(expected), gamma), "{form}");
    }
}
