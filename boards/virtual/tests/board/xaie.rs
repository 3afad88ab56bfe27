//! libxaie's socket protocol, as its client speaks it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aie_virtual::{Board, BoardOptions, XaieSocket};

const TILE: u64 = 0x200_0000_0000 | 8 << 23 | 3 << 18;

struct Client(TcpStream);

impl Client {
    fn write(&mut self, address: u64, value: u32) {
        self.0.write_all(format!("W 0X{address:016X} 0X{value:08X}\n").as_bytes()).unwrap();
    }

    fn read(&mut self, address: u64) -> String {
        self.0.write_all(format!("R 0X{address:016X}\n").as_bytes()).unwrap();
        let mut reply = [0; 11];
        let len = self.0.read(&mut reply).unwrap();
        String::from_utf8_lossy(&reply[..len]).into()
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}

/// Runs `session` with a way to connect, and returns what the server reported.
fn served(session: impl FnOnce(&dyn Fn() -> Client)) -> Vec<String> {
    let (dir, board) = (tempfile::tempdir().unwrap(), Board::new(BoardOptions::default()).unwrap());
    let socket = XaieSocket::announce_in(dir.path()).unwrap();
    let port_file = dir.path().join("mesim_output/mesimulator_aximm_port");
    let port: u16 = fs::read_to_string(port_file).unwrap().parse().unwrap();
    assert_eq!(port, socket.port());

    let (stop, reports) = (AtomicBool::new(false), Mutex::new(Vec::new()));
    std::thread::scope(|threads| {
        let report = |error: std::io::Error| reports.lock().unwrap().push(error.to_string());
        let (socket, board, stop) = (&socket, &board, &stop);
        threads.spawn(move || socket.serve(board, stop, report));
        let _stop = SetOnDrop(stop);
        session(&|| {
            let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            Client(stream)
        });
    });
    drop(socket);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    reports.into_inner().unwrap()
}

#[test]
fn a_read_sees_the_result_of_a_transfer_that_was_just_started() {
    let reports = served(|connect| {
        let mut first = connect();
        first.write(TILE + 0x4000, 0xCAFE_F00D);
        first.write(TILE + 0x3_F008, 1 << 31 | 2);
        first.write(TILE + 0x3_F108, 1 << 31);
        for (n, word_address) in [(0, 0xC00), (1, 0x1000)] {
            for (word, value) in [(0, word_address), (2, 0xFF_0001), (3, 0xFFFF_0100), (6, 1 << 31)]
            {
                first.write(TILE + 0x1_D000 + 0x20 * n + 4 * word, value);
            }
            first.write(TILE + 0x1_DE04 + 0x10 * n, n as u32);
            first.write(TILE + 0x1_DE00 + 0x10 * n, 1);
        }
        assert_eq!(first.read(TILE + 0x3000), "0xcafef00d\n");

        let mut second = connect();
        second.0.write_all(b"W 0X00000000F70A000C 0XF9E8D7C6\nW 0X00000200040C0000").unwrap();
        std::thread::sleep(Duration::from_millis(60));
        second.0.write_all(b" 0X00000007\n").unwrap();
        assert_eq!(second.read(TILE), "0x00000007\n");
        assert_eq!(second.read(TILE + 0x3000), "0xcafef00d\n");
    });
    assert_eq!(reports, [""; 0]);
}

#[test]
fn a_bad_request_ends_its_connection_and_no_other() {
    let requests = [
        ("hello\n", "is not a request"),
        ("W 0X20000000000 0X100000000\n", "is not a request"),
        ("RRRRRRRRRRRRRRRRRRRRRRRRRRRRRRRR", "is not a request"),
        ("W 0X00000000A4000028 0X00000004\n", "neither the array nor"),
        ("R 0X0000020000000002\n", "no register"),
    ];
    let reports = served(|connect| {
        let mut good = connect();
        for (request, _) in requests {
            let Client(mut bad) = connect();
            bad.write_all(request.as_bytes()).unwrap();
            assert_eq!(bad.read(&mut [0]).unwrap(), 0);
            assert_eq!(good.read(TILE), "0x00000000\n");
        }
    });
    assert_eq!(reports.len(), requests.len());
    assert!(
        reports.iter().zip(requests).all(|(report, (_, why))| report.contains(why)),
        "{reports:?}"
    );
}
