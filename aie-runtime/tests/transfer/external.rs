use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use aie_runtime::external::{ExternalError, ExternalMemory, Semaphore};
use aie_runtime::hal::aql::Status;
use aie_runtime::image::{Image, Layout, Region, Shape};
use aie_runtime::{Bytes, Error};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

use super::*;

fn memfd(bytes: &[u8], seals: SealFlags) -> File {
    let file =
        File::from(memfd_create("test", MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC).unwrap());
    file.write_all_at(bytes, 0).unwrap();
    fcntl_add_seals(&file, seals).unwrap();
    file
}

fn duplicate(descriptor: &impl AsFd) -> OwnedFd {
    descriptor.as_fd().try_clone_to_owned().unwrap()
}

fn import(device: &Device, file: &impl AsFd, size: u64) -> Result<ExternalMemory, Error> {
    ExternalMemory::import(device, duplicate(file), Bytes(size))
}

fn contents(file: &File) -> Vec<u8> {
    std::fs::read(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap()
}

#[test]
fn an_image_over_any_mapping_changes_only_its_own_bytes() {
    let layout =
        Layout::packed("r:u8".parse().unwrap(), Shape::D2 { width: 10, height: 2 }).unwrap();
    for name in [OURS, STOCK, HOST_WINDOW] {
        let device = open(name);
        for (seals, offset) in
            [(SealFlags::SHRINK, 4112), (SealFlags::SHRINK, 4099), (SealFlags::empty(), 4112)]
        {
            let mut expected = noise(1, 5000);
            let file = memfd(&expected, seals);
            let mapped =
                import(&device, &file, 5000).unwrap().map::<u8>(Bytes(offset as u64), 20).unwrap();
            let in_place = name == HOST_WINDOW && seals == SealFlags::SHRINK && offset == 4112;
            assert_eq!(mapped.is_zero_copy(), in_place);

            let (queue, image) = (device.queue(), Image::over(mapped.buffer(), layout).unwrap());
            queue
                .copy_region(&image, Region::rectangle([0, 0], [7, 1]), &image, [2, 1, 0])
                .unwrap();
            queue.publish(&mapped).unwrap().wait(PATIENCE).unwrap();
            expected.copy_within(offset..offset + 7, offset + 12);
            assert!(contents(&file) == expected, "on {name}");
        }
    }
}

#[test]
fn memory_is_released_with_its_last_user() {
    let device = open(HOST_WINDOW);
    let memory = ExternalMemory::create(&device, Bytes(4096)).unwrap();
    let mapped = memory.map::<u8>(Bytes(0), 4096).unwrap();
    let (file, address) = (File::from(duplicate(&memory)), mapped.buffer().host_address());
    let trigger = device.queue().trigger().unwrap();
    let fill = device.queue().after([trigger.event()]).unwrap().fill(mapped.buffer(), 3).unwrap();
    drop((memory, mapped));
    trigger.fire();
    fill.wait(PATIENCE).unwrap();
    assert_eq!(contents(&file), [3; 4096]);
    assert!(matches!(
        device.translate(address),
        Err(Error::Failed { status: Status::BAD_ADDRESS, .. })
    ));
}

#[test]
fn a_file_that_shrinks_gives_errors_and_is_not_grown_again() {
    let (device, file) = (open(HOST_WINDOW), memfd(&[7; 9000], SealFlags::empty()));
    let memory = import(&device, &file, 9000).unwrap();
    let (queue, mapped) = (device.queue(), memory.map::<u8>(Bytes(0), 9000).unwrap());
    file.set_len(10).unwrap();
    let shortfall = "the descriptor's file holds 10 bytes, but 9000 bytes are imported";
    assert_eq!(memory.map::<u8>(Bytes(8000), 8).unwrap_err().to_string(), shortfall);
    let error = queue.publish(&mapped).unwrap().wait(PATIENCE).unwrap_err();
    assert_eq!(error.to_string(), format!("publishing shared memory failed: {shortfall}"));
    let error = queue.acquire(&mapped).unwrap().wait(PATIENCE).unwrap_err();
    assert!(matches!(error, Error::Failed { status: Status::BAD_LENGTH, .. }));
    assert!(matches!(mapped.buffer().to_vec(), Err(Error::Incomplete { .. })));
    assert_eq!(contents(&file), [7; 10]);

    file.set_len(9000).unwrap();
    queue.acquire(&mapped).unwrap();
    assert_eq!(mapped.buffer().to_vec().unwrap(), contents(&file));
}

#[test]
fn a_read_only_file_feeds_the_device_and_cannot_be_published() {
    let (device, file) = (open(HOST_WINDOW), memfd(b"fixed", SealFlags::SHRINK | SealFlags::WRITE));
    let mapped = import(&device, &file, 5).unwrap().map::<u8>(Bytes(0), 5).unwrap();
    assert_eq!(mapped.buffer().to_vec().unwrap(), b"fixed");
    device.queue().fill(mapped.buffer(), 0).unwrap();
    assert!(matches!(
        device.queue().publish(&mapped).unwrap().wait(PATIENCE),
        Err(Error::Failed { .. })
    ));
    assert_eq!(contents(&file), b"fixed");
}

#[test]
fn bad_descriptors_and_ranges_are_refused() {
    use ExternalError::{Range, TooShort, WrongKind};
    let (device, file) = (open(HOST_WINDOW), memfd(&[0; 64], SealFlags::SHRINK));
    let (pipe, _writer) = std::io::pipe().unwrap();
    assert!(matches!(import(&device, &file, 65), Err(Error::External(TooShort { .. }))));
    assert!(matches!(import(&device, &file, u64::MAX), Err(Error::External(TooShort { .. }))));
    assert!(matches!(import(&device, &file, 0), Err(Error::External(Range { .. }))));
    assert!(matches!(import(&device, &pipe, 1), Err(Error::External(WrongKind { .. }))));
    let memory = import(&device, &file, 32).unwrap();
    for (offset, len) in [(0, 0), (0, 9), (29, 1), (u64::MAX, 1), (0, usize::MAX)] {
        assert!(matches!(
            memory.map::<u32>(Bytes(offset), len),
            Err(Error::External(Range { .. }))
        ));
    }

    assert!(matches!(Semaphore::import_binary(duplicate(&file)), Err(WrongKind { .. })));
    let timeline = |bytes, seals| Semaphore::import_timeline(memfd(bytes, seals).into());
    assert!(matches!(timeline(&[0; 8], SealFlags::empty()), Err(WrongKind { .. })));
    assert!(matches!(timeline(&[0; 7], SealFlags::SHRINK), Err(TooShort { .. })));
}

#[test]
fn a_timeline_only_rises_and_a_binary_semaphore_is_taken_once() {
    let timeline = Semaphore::timeline().unwrap();
    let other_holder = Semaphore::import_timeline(duplicate(&timeline)).unwrap();
    for value in [1 << 32, 5] {
        other_holder.signal(value).unwrap();
    }
    timeline.wait(1 << 32, Duration::ZERO).unwrap();
    assert_eq!(
        timeline.wait((1 << 32) + 1, Duration::from_millis(3)).unwrap_err().to_string(),
        "the semaphore was at 4294967296, not 4294967297, after 3.0ms; its peer may have died"
    );

    let binary = Semaphore::binary().unwrap();
    rustix::io::write(&binary, &(u64::MAX - 1).to_ne_bytes()).unwrap();
    binary.signal(0).unwrap();
    binary.wait(0, Duration::ZERO).unwrap();
    assert!(matches!(binary.wait(0, Duration::ZERO), Err(ExternalError::Timeout { .. })));
}

#[test]
fn each_signal_ends_the_oldest_wait_that_is_left() {
    let (queue, semaphore) = (open(OURS).queue(), Semaphore::binary().unwrap());
    let mut waits: Vec<_> =
        (0..20).map(|_| queue.wait_semaphore(&semaphore, 0, PATIENCE).unwrap()).collect();
    waits.remove(0).cancel().unwrap();
    for (n, wait) in waits.iter().enumerate() {
        semaphore.signal(0).unwrap();
        wait.wait(PATIENCE).unwrap();
        assert!(waits[n + 1..].iter().all(|later| later.poll().is_none()));
    }
}

#[test]
fn a_device_with_a_wait_outstanding_closes_with_its_last_handle() {
    for _ in 0..20 {
        let folder = tempfile::tempdir().unwrap();
        let board = aie_runtime::virtual_board::Board::new(Default::default()).unwrap();
        // The board holds this function, and so the folder, until the device has closed.
        let path = folder.path().to_owned();
        board.set_user_function(move |_| Err(Status(folder.path().exists().into())));
        let device = Device::from_board(board).unwrap();
        device.queue().wait_semaphore(&Semaphore::binary().unwrap(), 0, PATIENCE).unwrap();
        std::thread::sleep(Duration::from_micros(200));
        drop(device);
        assert!(!path.exists());
    }
}

#[test]
fn a_frame_passes_from_semaphore_to_semaphore_in_order_with_no_after() {
    let (device, file) = (open(OURS), memfd(&[1; 32], SealFlags::empty()));
    let memory = import(&device, &file, 32).unwrap();
    let [input, output] = [0, 16].map(|at| memory.map::<u8>(Bytes(at), 16).unwrap());
    let [ready, done] = [(); 2].map(|()| Semaphore::timeline().unwrap());
    device.queue().wait_semaphore(&ready, 1, PATIENCE).unwrap();
    let acquired = device.queue().acquire(&input).unwrap();
    device.queue().copy(input.buffer(), output.buffer()).unwrap();
    device.queue().publish(&output).unwrap();
    let signalled = device.queue().signal_semaphore(&done, 1).unwrap();
    device
        .new_queue()
        .acquire(&memory.map::<u8>(Bytes(0), 4).unwrap())
        .unwrap()
        .wait(PATIENCE)
        .unwrap();
    assert!(acquired.poll().is_none() && signalled.poll().is_none());

    file.write_all_at(&[7; 16], 0).unwrap();
    ready.signal(1).unwrap();
    done.wait(1, PATIENCE).unwrap();
    assert_eq!(contents(&file), [7; 32]);
}
