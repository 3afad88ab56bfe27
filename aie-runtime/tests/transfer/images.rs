use aie_runtime::hal::aql::Status;
use aie_runtime::image::{
    AddressMode, Axis, Format, Image, ImageError, Layout, Region, Sampler, Shape, Tiling,
};
use aie_runtime::{Bytes, Error};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const GUARD: usize = 32;

/// One side of a copy: how much larger than the region its image is, and the gaps in its memory.
#[derive(Clone, Copy, Debug)]
struct Side {
    origin: [u32; 3],
    beyond: [u32; 3],
    gaps: [u64; 3],
    on_host: bool,
}

fn sides() -> impl Strategy<Value = Side> {
    let (margins, gap) = (|| [0..4u32, 0..2, 0..2], || prop_oneof![Just(0), 0..70u64]);
    (margins(), margins(), [gap(), gap(), gap()], any::<bool>())
        .prop_map(|(origin, beyond, gaps, on_host)| Side { origin, beyond, gaps, on_host })
}

fn formats() -> impl Strategy<Value = Format> {
    select(&["r:u8", "rg:snorm8", "bgra:unorm8", "rgba:f16", "rgba:i32"])
        .prop_map(|name| name.parse().unwrap())
}

impl Side {
    fn layout(&self, format: Format, extent: [u32; 3]) -> Layout {
        let [width, height, depth] = [0, 1, 2].map(|n| self.origin[n] + extent[n] + self.beyond[n]);
        let row = u64::from(width) * format.texel_size() as u64 + self.gaps[1];
        let slice = Bytes(row * u64::from(height) + self.gaps[2]);
        let layout =
            Layout::with_pitch(format, Shape::D3 { width, height, depth }, Bytes(row), Some(slice));
        layout.unwrap().at(Bytes(self.gaps[0])).unwrap()
    }

    fn image(&self, device: &Device, layout: Layout, bytes: &[u8]) -> Image {
        match self.on_host {
            true => Image::on_host(device, layout, bytes.to_vec()).unwrap(),
            false => Image::over(&device.pool().copy_from(bytes).unwrap(), layout).unwrap(),
        }
    }
}

/// The offset of every byte of a region, by the textbook formula.
fn offsets(layout: Layout, region: Region) -> impl Iterator<Item = usize> {
    let along =
        move |n: usize| region.origin[n] as usize..(region.origin[n] + region.extent[n]) as usize;
    let [offset, row, slice] =
        [layout.offset(), layout.row_pitch(), layout.slice_pitch()].map(|n| n.0 as usize);
    let texel = layout.format().texel_size();
    along(2)
        .flat_map(move |z| along(1).map(move |y| offset + z * slice + y * row))
        .flat_map(move |start| start + along(0).start * texel..start + along(0).end * texel)
}

fn memory_for(layout: Layout, seed: u32) -> Vec<u8> {
    noise(seed, layout.size().0 as usize + GUARD)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    #[test]
    fn region_copies_in_every_direction_match_the_byte_model(
        format in formats(), extent in [1..60u32, 1..5, 1..4], from in sides(), to in sides(),
    ) {
        let (source, target) = (from.layout(format, extent), to.layout(format, extent));
        let (region, place) = (Region::new(from.origin, extent), Region::new(to.origin, extent));
        let (data, before) = (memory_for(source, 1), memory_for(target, 2));
        let packed: Vec<u8> = offsets(source, region).map(|at| data[at]).collect();
        let mut expected = before.clone();
        offsets(target, place).zip(&packed).for_each(|(at, &byte)| expected[at] = byte);
        on_both(|device| {
            let (source, copied) = (from.image(device, source, &data), to.image(device, target, &before));
            device.queue().copy_region(&source, region, &copied, to.origin).unwrap();
            assert!(copied.to_vec().unwrap() == expected, "on {device:?}");

            let written = to.image(device, target, &before);
            assert!(source.read(region).unwrap() == packed);
            written.write(place, &packed).unwrap();
            assert!(written.to_vec().unwrap() == expected);
        });
    }

    #[test]
    fn a_copy_within_one_image_reads_the_old_texels(
        format in formats(), extent in [1..60u32, 1..5, 1..4], side in sides(), back: bool,
    ) {
        let layout = side.layout(format, extent);
        let (from, to) = if back { (side.origin, side.beyond) } else { (side.beyond, side.origin) };
        let before = memory_for(layout, 3);
        let mut expected = before.clone();
        let [read, written] = [from, to].map(|origin| offsets(layout, Region::new(origin, extent)));
        written.zip(read).for_each(|(to, from)| expected[to] = before[from]);
        on_both(|device| {
            let image = side.image(device, layout, &before);
            device.queue().copy_region(&image, Region::new(from, extent), &image, to).unwrap();
            assert!(image.to_vec().unwrap() == expected, "on {device:?}");
        });
    }

    #[test]
    fn tiles_follow_their_plan_and_scatter_back(
        format in formats(), extent in [1..40u32, 1..9, 1..3], side in sides(),
        tile in [1..30u32, 1..5], halo in [0..12u32, 0..3], mode in select(AddressMode::ALL),
    ) {
        let (layout, region) = (side.layout(format, extent), Region::new(side.origin, extent));
        let tiling = Tiling::new(&layout, region, tile).unwrap();
        let tiling = tiling.with_halo(halo, Sampler::new().address(mode)).unwrap();
        let (data, before) = (memory_for(layout, 4), memory_for(layout, 5));
        let mut tiles = Vec::new();
        for piece in tiling.gather() {
            let byte = |n| piece.source.map_or(0, |source| data[(source.0 + n) as usize]);
            tiles.extend((0..piece.len.0).map(byte));
        }
        tiles.extend([0xEE; GUARD]);
        let mut expected = before.clone();
        offsets(layout, region).for_each(|at| expected[at] = data[at]);
        on_both(|device| {
            let (queue, stream) = (device.queue(), device.pool().copy_from(&vec![0xEEu8; tiles.len()]).unwrap());
            let restored = side.image(device, layout, &before);
            queue.gather_tiles(&side.image(device, layout, &data), &tiling, &stream).unwrap();
            queue.scatter_tiles(&stream.slice(..tiles.len() - GUARD).unwrap(), &tiling, &restored).unwrap();
            assert!(stream.to_vec().unwrap() == tiles, "on {device:?}");
            assert!(restored.to_vec().unwrap() == expected, "on {device:?}");
        });
    }
}

fn grey(width: u32, height: u32) -> Layout {
    Layout::pitched("r:u8".parse().unwrap(), Shape::D2 { width, height }).unwrap()
}

#[test]
fn mip_levels_are_built_wherever_the_image_starts() {
    for offset in [0, 5, 64, 200] {
        let layout = grey(4, 2).with_levels(3).unwrap().at(Bytes(offset)).unwrap();
        on_both(|device| {
            let before = memory_for(layout, 6);
            let image = Image::over(&device.pool().copy_from(&before).unwrap(), layout).unwrap();
            let mut expected = before.clone();
            let levels: [&[u8]; 3] = [&[0, 4, 20, 40, 8, 4, 60, 80], &[4, 50], &[27]];
            for (n, texels) in (0..).zip(levels) {
                let level = layout.level(n).unwrap();
                offsets(level, level.region())
                    .zip(texels)
                    .for_each(|(at, &byte)| expected[at] = byte);
            }
            image.write(layout.region(), levels[0]).unwrap();
            device.queue().build_levels(&image).unwrap();
            assert_eq!(image.level(2).unwrap().read(Region::new([0; 3], [1; 3])).unwrap(), [27]);
            assert_eq!(image.to_vec().unwrap(), expected);
        });
    }
}

#[test]
fn a_region_copy_waits_for_events_and_fails_with_them() {
    on_both(|device| {
        let (queue, layout) = (device.queue(), grey(2, 1));
        let host = Image::on_host(device, layout, vec![1, 2]).unwrap();
        let [first, second] = [0; 2].map(|_| device.pool().image(layout).unwrap());
        for (source, target) in [(&host, &first), (&first, &second), (&second, &host)] {
            let trigger = queue.trigger().unwrap();
            let held = queue.after([trigger.event()]).unwrap();
            let copy = held.copy_region(source, layout.region(), target, [0; 3]).unwrap();
            assert!(copy.poll().is_none());
            trigger.fire();
            copy.wait(PATIENCE).unwrap();
            assert_eq!(target.read(layout.region()).unwrap(), [1, 2]);
        }

        let trigger = queue.trigger().unwrap();
        let held = queue.after([trigger.event()]).unwrap();
        let copy = held.copy_region(&first, layout.region(), &second, [0; 3]).unwrap();
        trigger.fail(Status::DEVICE_FAULT);
        assert!(matches!(copy.wait(PATIENCE), Err(Error::Failed { .. })));
        assert!(matches!(second.read(layout.region()), Err(Error::Incomplete { .. })));
    });
}

#[test]
fn bad_requests_are_refused_and_write_nothing() {
    on_both(|device| {
        let (queue, layout) = (device.queue(), grey(8, 4));
        let before = memory_for(layout, 7);
        let buffer = device.pool().copy_from(&before).unwrap();
        let (image, all) = (Image::over(&buffer, layout).unwrap(), layout.region());
        let over = |format: &str| {
            Image::over(&buffer, Layout::packed(format.parse().unwrap(), layout.shape()).unwrap())
                .unwrap()
        };
        let refusal = |result: Result<_, Error>| match result {
            Err(Error::Image(error)) => error,
            other => panic!("{other:?}"),
        };
        let outside = ImageError::Outside { axis: Axis::Y, start: 1, end: 5, size: 4 };
        assert_eq!(refusal(queue.copy_region(&image, all, &image, [0, 1, 0]).map(drop)), outside);
        assert_eq!(refusal(image.write(Region::rectangle([0, 1], [8, 4]), &[0; 32])), outside);
        assert_eq!(
            refusal(queue.copy_region(&over("r:u8"), all, &image, [0; 3]).map(drop)),
            ImageError::Overlap
        );
        assert!(matches!(
            refusal(queue.copy_region(&over("r:i8"), all, &image, [0; 3]).map(drop)),
            ImageError::FormatMismatch { .. }
        ));
        assert_eq!(
            refusal(image.level(1).map(drop)),
            ImageError::NoSuchLevel { level: 1, levels: 1 }
        );
        assert!(matches!(
            refusal(Image::over(&buffer, grey(8, 5)).map(drop)),
            ImageError::MemoryTooSmall { .. }
        ));
        assert!(matches!(
            refusal(Image::on_host(device, layout, Vec::new()).map(drop)),
            ImageError::MemoryTooSmall { .. }
        ));
        assert!(matches!(device.pool().image(grey(u32::MAX, u32::MAX)), Err(Error::Pool(_))));

        let tiling = Tiling::new(&layout, all, [4, 4]).unwrap();
        let [short, long] = [31, 36].map(|len| device.pool().zeroed::<u8>(len).unwrap());
        assert_eq!(
            refusal(queue.gather_tiles(&image, &tiling, &buffer).map(drop)),
            ImageError::Overlap
        );
        for (result, reason) in [
            (queue.scatter_tiles(&short, &tiling, &image).map(drop), "the tiles need 32 bytes"),
            (queue.scatter_tiles(&long, &tiling, &image).map(drop), "the buffer holds 36 bytes"),
            (queue.scatter_tiles(&short, &tiling, &over("r:u8")).map(drop), "another layout"),
            (image.write(all, &[0; 33]), "the region holds 32 bytes"),
        ] {
            assert!(
                matches!(result, Err(Error::Invalid(text)) if text.contains(reason)),
                "{reason}"
            );
        }
        assert_eq!(buffer.to_vec().unwrap(), before);
    });
}
