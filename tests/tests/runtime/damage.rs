//! What failed operations were writing stays unreadable until those very bytes are written again.

use aie_runtime::image::{Image, Layout, Region, Shape, Tiling};
use aie_runtime::{Buffer, Bytes, Device, Error, Pattern, Queue, Status};
use aie_tests::words;

use crate::{LONG, Loop, OBJECT, on_both_firmwares};

/// A queue on which everything fails.
fn doomed(device: &Device) -> Queue {
    let gate = device.queue().trigger().unwrap();
    let queue = device.queue().after([gate.event()]).unwrap();
    gate.fail(Status::TIMEOUT);
    queue
}

fn damaged(device: &Device, len: usize) -> Buffer<u32> {
    let buffer = device.pool().zeroed(len).unwrap();
    doomed(device).fill(&buffer, 1).unwrap().wait(LONG).unwrap_err();
    buffer
}

/// Checks of each element that it can be read if and only if it `is_valid`.
#[track_caller]
fn assert_valid(buffer: &Buffer<u32>, is_valid: impl Fn(usize) -> bool) {
    for n in 0..buffer.len() {
        match buffer.read(n, &mut [0]) {
            Ok(()) => assert!(is_valid(n), "element {n} can be read"),
            Err(Error::Incomplete { .. }) => assert!(!is_valid(n), "element {n} cannot be read"),
            Err(error) => panic!("{error}"),
        }
    }
}

fn every_other_row() -> Pattern {
    Pattern::of::<u32>(&[4, 64], &[128, 1]).unwrap().offset_by(Bytes(4 * 64)).unwrap()
}

#[test]
fn a_strided_transfer_mends_and_needs_only_its_own_rows() {
    let test = |device: &Device| {
        let (tiles, buffer) = (Loop::new(device, 2, 1), damaged(device, 2 * OBJECT));
        let (data, pool) = (words(1, OBJECT), device.pool());
        let rows = || buffer.slice(..).unwrap();
        let input = pool.copy_from(&data).unwrap().to(tiles.into);
        let output = rows().from(tiles.out_of).with_pattern(every_other_row());
        tiles.design.submit([input, output]).unwrap().wait(LONG).unwrap();
        assert_valid(&buffer, |n| n / 64 % 2 == 1);

        let input = rows().to(tiles.into).with_pattern(every_other_row());
        let job = tiles.design.submit([input, pool.alloc(OBJECT).unwrap().from(tiles.out_of)]);
        assert!(job.unwrap().wait(LONG).unwrap()[1].to_vec().unwrap() == data);
        let copy = device.queue().copy(&buffer, &pool.alloc(buffer.len()).unwrap());
        assert_eq!(copy.unwrap().wait(LONG).unwrap_err().status(), Some(Status::TIMEOUT));
    };
    on_both_firmwares(test);
    test(&Device::open("virtual:npu1").unwrap());
}

#[test]
fn a_strided_transfer_that_fails_spoils_only_its_own_rows() {
    on_both_firmwares(|device| {
        let (tiles, buffer) = (Loop::new(device, 2, 1), device.pool().zeroed(2 * OBJECT).unwrap());
        let job = tiles.design.submit(buffer.from(tiles.out_of).with_pattern(every_other_row()));
        assert_valid(&job.unwrap().cancel().unwrap(), |n| n / 64 % 2 == 0);
    });
}

#[test]
fn a_region_mends_no_texel_beside_it() {
    on_both_firmwares(|device| {
        let layout = Layout::packed("r:u32".parse().unwrap(), Shape::D2 { width: 8, height: 4 });
        let (layout, region) = (layout.unwrap(), Region::rectangle([2, 1], [4, 2]));
        let (queue, sound) = (device.queue(), device.pool().zeroed::<u32>(32).unwrap());
        let tiling = Tiling::new(&layout, region, [2, 2]).unwrap();
        let writes: [&dyn Fn(&Image); 3] = [
            &|image| image.write(region, &[0; 32]).unwrap(),
            &|image| {
                let source = Image::over(&sound, layout).unwrap();
                queue.copy_region(&source, region, image, region.origin).unwrap();
            },
            &|image| drop(queue.scatter_tiles(&sound.slice(..8).unwrap(), &tiling, image).unwrap()),
        ];
        for write in writes {
            let buffer = damaged(device, 32);
            let image = Image::over(&buffer, layout).unwrap();
            write(&image);
            assert_valid(&buffer, |n| (2..6).contains(&(n % 8)) && (1..3).contains(&(n / 8)));
            assert_eq!(image.read(region).unwrap(), [0; 32]);
            assert!(matches!(image.read(layout.region()), Err(Error::Incomplete { .. })));
            let stream = device.pool().alloc::<u32>(8).unwrap();
            queue.gather_tiles(&image, &tiling, &stream).unwrap().wait(LONG).unwrap();
        }
    });
}

#[test]
fn an_image_is_whole_again_once_its_texels_are_whatever_its_padding_holds() {
    on_both_firmwares(|device| {
        let layout = Layout::pitched("r:u32".parse().unwrap(), Shape::D2 { width: 4, height: 4 });
        let layout = layout.unwrap().with_levels(3).unwrap();
        let buffer = damaged(device, layout.size().0 as usize / 4);
        let image = Image::over(&buffer, layout).unwrap();
        image.write(layout.region(), &[0; 64]).unwrap();
        assert!(matches!(image.texels(), Err(Error::Incomplete { .. })));
        device.queue().build_levels(&image).unwrap();
        image.texels().unwrap();
        assert_valid(&buffer, |n| n % 16 < [4, 4, 4, 4, 2, 2, 1][n / 16]);
    });
}
