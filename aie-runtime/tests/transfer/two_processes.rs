//! A second process feeds the array and drains it. It uses only system calls, none of our code.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Write, stdin};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use aie_runtime::external::{ExternalMemory, Semaphore};
use aie_runtime::hal::aql::Status;
use aie_runtime::{Bytes, Col, Error, Program};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use super::*;

const PEER: &str = "AIE_TEST_PEER";
const FRAME: usize = 8192;
const FRAMES: u64 = 6;

/// Runs this same test again as the peer, and sends it the descriptors over its standard input.
fn start_peer(descriptors: [BorrowedFd<'_>; 3]) -> Child {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(&ours, &[IoSlice::new(&[0])], &mut control, SendFlags::empty()).unwrap();
    Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "two_processes::frames_pass_between_processes", "--nocapture"])
        .env(PEER, "1")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

fn play_peer() {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(stdin(), &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty()).unwrap();
    let Some(RecvAncillaryMessage::ScmRights(mut received)) = control.drain().next() else {
        panic!("no descriptors came");
    };
    let [memory, mut ready, done] = [0; 3].map(|_| File::from(received.next().unwrap()));
    let start = Instant::now();
    for frame in 1..=FRAMES {
        let mut expected = noise(frame as u32, FRAME);
        memory.write_all_at(&expected, 0).unwrap();
        ready.write_all(&1u64.to_ne_bytes()).unwrap();

        let mut reached = [0; 8];
        while done.read_exact_at(&mut reached, 0).map(|()| u64::from_ne_bytes(reached)).unwrap()
            < frame
        {
            assert!(start.elapsed() < PATIENCE, "frame {frame} never came back");
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut seen = vec![0; FRAME];
        memory.read_exact_at(&mut seen, FRAME as u64).unwrap();
        expected[..16].fill(frame as u8);
        assert!(seen == expected, "frame {frame} came back changed");
    }
}

#[test]
fn frames_pass_between_processes() {
    if std::env::var_os(PEER).is_some() {
        return play_peer();
    }
    for name in [OURS, STOCK, HOST_WINDOW] {
        let device = open(name);
        let design = device.load(&Program::pass_through(Col(6), 2, Bytes(1024)).unwrap()).unwrap();
        let (queue, [into, out_of]) =
            (design.queue(), ["in", "out"].map(|it| design.port(it).unwrap()));
        let memory = ExternalMemory::create(&device, Bytes(2 * FRAME as u64)).unwrap();
        let [input, output] =
            [0, FRAME as u64].map(|at| memory.map::<u8>(Bytes(at), FRAME).unwrap());
        let (ready, done) = (Semaphore::binary().unwrap(), Semaphore::timeline().unwrap());
        assert_eq!(input.is_zero_copy(), name == HOST_WINDOW);

        for frame in 1..=FRAMES {
            let arrived = queue.wait_semaphore(&ready, 0, PATIENCE).unwrap();
            queue.after([&arrived]).unwrap().acquire(&input).unwrap();
            let [source, target] = [&input, &output].map(|it| it.buffer().slice(..).unwrap());
            drop(design.submit([source.to(into), target.from(out_of)]).unwrap());
            queue.fill(&output.buffer().slice(..16).unwrap(), frame as u8).unwrap();
            let published = queue.publish(&output).unwrap();
            queue.after([&published]).unwrap().signal_semaphore(&done, frame).unwrap();
        }
        // This thread sleeps in the kernel while the frames go round.
        let status = start_peer([memory.as_fd(), ready.as_fd(), done.as_fd()]).wait().unwrap();
        assert!(status.success(), "on {name}");
        done.wait(FRAMES, Duration::ZERO).unwrap();

        let orphaned = queue.wait_semaphore(&ready, 0, Duration::from_millis(20)).unwrap();
        let error = orphaned.wait(PATIENCE).unwrap_err();
        assert!(matches!(error, Error::Failed { status: Status::TIMEOUT, .. }), "{error}");
        assert!(error.to_string().contains("its peer may have died"), "{error}");
    }
}
