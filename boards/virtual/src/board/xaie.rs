//! The socket protocol of AMD's libxaie, through which its programs reach a simulator.
//!
//! `ess.c` also sends two requests of ours. `S` starts a [`Simulation`], and is answered with 0, or 1 if
//! the board is taken. `F` is answered once all earlier requests of all clients have had their effect.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use aie_firmware::Activity;
use aie_hal::DeviceAddr;

use super::folder::{create_private_file, create_private_folder};
use super::simulation::{Connection, Connections, Simulation};
use super::{Board, BoardError};

const PORT_FILE: &str = "mesim_output/mesimulator_aximm_port";
const ARRAY: Range<u64> = 0x200_0000_0000..0x201_0000_0000;
/// `W`, an address and a value.
const LONGEST_REQUEST: usize = 32;
/// How soon the stop flag is noticed.
const PERIOD: Duration = Duration::from_millis(20);
/// How many turns a read gives the array to come to rest. Its cores may never do so.
const SETTLING: usize = 256;

/// A port of the loopback interface for programs that were built with `__AIESOCKET__`.
///
/// It answers only programs of the same user. That takes Linux, which can tell who has connected.
#[derive(Debug)]
#[must_use]
pub struct XaieSocket {
    listener: TcpListener,
    port: u16,
    port_file: PathBuf,
    user: u32,
}

impl XaieSocket {
    /// Listens on a free port, and leaves its number where a client whose working directory is
    /// `folder` looks for it, until dropped.
    ///
    /// # Errors
    /// [`BoardError::Listen`] or [`BoardError::Create`].
    pub fn announce_in(folder: impl AsRef<Path>) -> Result<Self, BoardError> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(BoardError::Listen)?;
        let user = prepare(&listener).map_err(BoardError::Listen)?;
        let port = listener.local_addr().map_err(BoardError::Listen)?.port();
        let port_file = folder.as_ref().join(PORT_FILE);
        // The client refuses a trailing newline.
        (port_file.parent().map_or(Ok(()), create_private_folder))
            .and_then(|()| create_private_file(&port_file)?.write_all(port.to_string().as_bytes()))
            .map_err(|cause| BoardError::Create { path: port_file.clone(), cause })?;
        Ok(Self { listener, port, port_file, user })
    }

    /// The port's number.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Answers clients until `stop` is set. The protocol has no error reply, so a client that sends
    /// a bad request is cut off, and `report` is told why.
    pub fn serve(&self, board: &Board, stop: &AtomicBool, report: impl Fn(io::Error) + Sync) {
        let all = &Connections::default();
        thread::scope(|threads| {
            while !stop.load(Ordering::Acquire) {
                match self.listener.accept() {
                    Ok((_, peer)) if socket_owner(peer, Some(self.port)) != Some(self.user) => {
                        let why = "refused a client that is another user's, or has left already";
                        report(io::Error::new(ErrorKind::PermissionDenied, why));
                    }
                    Ok((client, _)) => {
                        let (report, client) = (&report, all.add(client));
                        let talk =
                            move || converse(&client, all, board, stop).unwrap_or_else(report);
                        thread::Builder::new()
                            .spawn_scoped(threads, talk)
                            .map_or_else(report, drop);
                    }
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(_) => thread::sleep(PERIOD),
                }
            }
        });
    }
}

impl Drop for XaieSocket {
    fn drop(&mut self) {
        // A later server may have taken the file over.
        if fs::read_to_string(&self.port_file).is_ok_and(|port| port == self.port.to_string()) {
            let _ = fs::remove_file(&self.port_file);
            let _ = self.port_file.parent().map(fs::remove_dir);
        }
    }
}

/// Gives `accept` a time limit, and returns the user that `listener` belongs to.
fn prepare(listener: &TcpListener) -> io::Result<u32> {
    #[cfg(target_os = "linux")]
    {
        use rustix::net::sockopt::{Timeout, set_socket_timeout};
        set_socket_timeout(listener, Timeout::Recv, Some(PERIOD))?;
    }
    let why = "this system cannot tell which user connects, so others could not be kept out";
    let user = socket_owner(listener.local_addr()?, None);
    user.ok_or_else(|| io::Error::new(ErrorKind::Unsupported, why))
}

/// The user of the open socket at `local` that listens, or is connected to this port.
fn socket_owner(local: SocketAddr, remote: Option<u16>) -> Option<u32> {
    let SocketAddr::V4(local) = local else { return None };
    let text =
        |ip: Ipv4Addr, port: u16| format!("{:08X}:{port:04X}", u32::from_ne_bytes(ip.octets()));
    let remote =
        remote.map_or(text(Ipv4Addr::UNSPECIFIED, 0), |port| text(Ipv4Addr::LOCALHOST, port));
    let ends = [text(*local.ip(), local.port()), remote];
    // The table is read in pieces, and can skip a line while other sockets come and go.
    (0..3).find_map(|_| owner_in(&fs::read_to_string("/proc/net/tcp").ok()?, &ends))
}

fn owner_in(table: &str, [local, remote]: &[String; 2]) -> Option<u32> {
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket that has been closed has no inode, and shows as root's.
        [_, from, to, _, _, _, _, user, _, inode, ..]
            if from == local && to == remote && inode != "0" =>
        {
            user.parse().ok()
        }
        _ => None,
    })
}

fn converse(
    own: &Connection,
    all: &Connections,
    board: &Board,
    stop: &AtomicBool,
) -> io::Result<()> {
    let (mut client, mut simulation) = (&own.stream, None);
    client.set_nodelay(true)?;
    client.set_read_timeout(Some(PERIOD))?;
    client.set_write_timeout(Some(Duration::from_secs(1)))?;
    let (mut requests, mut line) = (BufReader::new(client), Vec::new());
    while !stop.load(Ordering::Acquire) {
        let mut arrived = Ok(0);
        if requests.buffer().is_empty() {
            // The client holds back its next request until the last is acknowledged.
            #[cfg(target_os = "linux")]
            rustix::net::sockopt::set_tcp_quickack(client, true)?;
            own.is_busy.store(false, Ordering::SeqCst);
            arrived = client.peek(&mut [0]);
            own.is_busy.store(true, Ordering::SeqCst);
        }
        let room = (LONGEST_REQUEST - line.len()) as u64;
        match arrived.and_then(|_| requests.by_ref().take(room).read_until(b'\n', &mut line)) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) => {}
            Err(error) => return Err(error),
            Ok(_) if line.is_empty() => break,
            Ok(_) => {
                let reply = match &line[..] {
                    b"S\n" => {
                        drop(simulation.take());
                        simulation = all.drain(own).and_then(|()| Simulation::start(board))?;
                        Some(simulation.is_none().into())
                    }
                    b"F\n" => all.drain(own).map(|()| settle(board)).map(|()| Some(0))?,
                    line => perform(board, simulation.as_ref(), line)?,
                };
                if let Some(value) = reply {
                    client.write_all(format!("{value:#010x}\n").as_bytes())?;
                }
                line.clear();
            }
        }
    }
    Ok(())
}

/// The address of a request, and the value if it is a write.
fn parse(line: &[u8]) -> Option<(DeviceAddr, Option<u32>)> {
    let hex = |field: &str| {
        let digits = field.strip_prefix("0X").or_else(|| field.strip_prefix("0x"))?;
        u64::from_str_radix(digits, 16).ok()
    };
    match *str::from_utf8(line).ok()?.strip_suffix('\n')?.split(' ').collect::<Vec<_>>() {
        ["R", address] => Some((DeviceAddr(hex(address)?), None)),
        ["W", address, value] => {
            Some((DeviceAddr(hex(address)?), Some(hex(value)?.try_into().ok()?)))
        }
        _ => None,
    }
}

fn settle(board: &Board) {
    (0..SETTLING).find(|_| board.run() != Activity::Progress);
}

fn perform(
    board: &Board,
    simulation: Option<&Simulation<'_>>,
    line: &[u8],
) -> io::Result<Option<u32>> {
    let (address, value) = parse(line)
        .ok_or_else(|| io::Error::other(format!("`{}` is not a request", line.escape_ascii())))?;
    if let Some(word) = simulation.and_then(|simulation| simulation.access(address, value)) {
        return Ok(value.is_none().then_some(word));
    }
    // A client gets no DMA engine outside the array.
    if ![ARRAY, board.with_platform(|platform| platform.npi())]
        .iter()
        .any(|block| block.contains(&address.0))
    {
        return Err(io::Error::other(format!(
            "{address} is in neither the array nor its NPI block"
        )));
    }
    if let Some(value) = value {
        board.with_platform(|platform| platform.write(address, value)).map_err(io::Error::other)?;
        return Ok(None);
    }
    // Programs read a result straight after starting the work, as if no time could pass.
    settle(board);
    board.with_platform(|platform| platform.read(address)).map(Some).map_err(io::Error::other)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn another_users_client_is_cut_off_before_it_reaches_the_array() {
        let (dir, board) = (tempfile::tempdir().unwrap(), Board::new(Default::default()).unwrap());
        let mut socket = XaieSocket::announce_in(dir.path()).unwrap();
        socket.user += 1;
        let mut client = TcpStream::connect((Ipv4Addr::LOCALHOST, socket.port())).unwrap();
        client.write_all(b"W 0X20004040000 0X7\n").unwrap();
        let stop = AtomicBool::new(false);
        socket.serve(&board, &stop, |error| {
            assert_eq!(error.kind(), ErrorKind::PermissionDenied);
            stop.store(true, Ordering::Release);
        });
        assert_eq!(board.with_platform(|it| it.read(DeviceAddr(0x200_0404_0000))), Ok(0));
    }
}
