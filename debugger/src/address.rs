//! Where gdb finds the server.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, fs, io};

use procfs_core::net::TcpNetEntries;
use procfs_core::{ExplicitSystemInfo, FromReadSI};
use sysemu_text::Escaped;

use crate::error::GdbError;
use crate::protocol::{Link, SharedWriter};

/// A loopback port, the path of a socket, or standard input and output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Socket(PathBuf),
    Pipe,
}

impl FromStr for Address {
    type Err = GdbError;

    fn from_str(text: &str) -> Result<Self, GdbError> {
        let quoted = || format!("`{}`", Escaped(text));
        if text == "-" {
            return Ok(Self::Pipe);
        }
        let is_port = text.bytes().all(|byte| byte.is_ascii_digit());
        if text.contains('/') || !is_port && !text.contains(':') {
            return Ok(Self::Socket(text.into()));
        }
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let port = port.parse().map_err(|_| GdbError::BadAddress(quoted()))?;
        let host = match host.trim_matches(['[', ']']) {
            name if name.is_empty() || name.eq_ignore_ascii_case("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
            number => number.parse().ok().filter(IpAddr::is_loopback),
        };
        host.map(|host| Self::Tcp(SocketAddr::new(host, port))).ok_or_else(|| GdbError::NotLoopback(quoted()))
    }
}

impl Address {
    /// Does `work` before listening. A gdb at the other end of a pipe is waiting already, and is kept from giving up.
    pub fn prepare<T>(&self, work: impl FnOnce() -> T) -> T {
        if *self == Self::Pipe { SharedWriter::new(io::stdout()).keep_waiting(work) } else { work() }
    }

    /// Connects to a socket file and leaves at once, which ends the session of a server that still waits there.
    pub fn wake_listener(&self) {
        if let Self::Socket(path) = self {
            drop(UnixStream::connect(path));
        }
    }
}

/// As gdb's `target extended-remote` takes it.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Socket(path) => path.display().fmt(f),
            Self::Pipe => f.write_str("-"),
        }
    }
}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
    Pipe,
}

/// Waits for one gdb. A socket file is removed when this is dropped.
pub struct Listener {
    address: Address,
    socket: Socket,
}

impl Listener {
    /// Starts to listen. Only its owner may use a socket file.
    pub fn bind(address: &Address) -> Result<Self, GdbError> {
        let bind = || -> io::Result<_> {
            Ok(match address {
                Address::Tcp(wanted) => {
                    let listener = TcpListener::bind(wanted)?;
                    Self { address: Address::Tcp(listener.local_addr()?), socket: Socket::Tcp(listener) }
                }
                Address::Socket(path) => {
                    let listener = Self { address: address.clone(), socket: Socket::Unix(UnixListener::bind(path)?) };
                    fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
                    listener
                }
                Address::Pipe => Self { address: Address::Pipe, socket: Socket::Pipe },
            })
        };
        bind().map_err(|cause| GdbError::Listen { address: address.to_string(), cause })
    }

    /// Where it listens. Port 0 has become the port that the system chose.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Blocks until this user's gdb connects, and then stops listening.
    pub fn accept(self) -> io::Result<Link> {
        Ok(match &self.socket {
            Socket::Tcp(listener) => {
                let stream = loop {
                    let (stream, peer) = listener.accept()?;
                    if is_same_user(stream.local_addr()?, peer)? {
                        break stream;
                    }
                };
                stream.set_nodelay(true)?;
                Link::new(stream.try_clone()?, stream)
            }
            Socket::Unix(listener) => {
                let stream = listener.accept()?.0;
                Link::new(stream.try_clone()?, stream)
            }
            Socket::Pipe => Link::new(io::stdin(), io::stdout()),
        })
    }
}

/// Whether both ends of a loopback connection belong to one user.
fn is_same_user(own: SocketAddr, peer: SocketAddr) -> io::Result<bool> {
    let table = if own.is_ipv4() { "/proc/net/tcp" } else { "/proc/net/tcp6" };
    // Only the byte order bears on this table.
    let is_little_endian = cfg!(target_endian = "little");
    let system = ExplicitSystemInfo { boot_time_secs: 0, ticks_per_second: 0, page_size: 0, is_little_endian };
    let sockets = TcpNetEntries::from_file(table, &system).map_err(io::Error::other)?.0;
    let user = |ends| sockets.iter().find(|it| (it.local_address, it.remote_address) == ends).map(|it| it.uid);
    Ok(user((own, peer)).is_some_and(|ours| user((peer, own)) == Some(ours)))
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Socket(path) = &self.address {
            // Nothing more can be done about a file that will not go.
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_connection_of_the_same_user_is_taken() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (stream, peer) = listener.accept().unwrap();
        assert!(is_same_user(stream.local_addr().unwrap(), peer).unwrap());
        assert!(!is_same_user(stream.local_addr().unwrap(), SocketAddr::new(peer.ip(), 0)).unwrap());
    }

    #[test]
    fn every_spelling_of_a_local_address_is_taken() {
        for (text, meaning) in [
            ("1234", "127.0.0.1:1234"),
            (":1234", "127.0.0.1:1234"),
            ("LocalHost:1", "127.0.0.1:1"),
            ("[::1]:7", "[::1]:7"),
            ("/run/a:b", "/run/a:b"),
            ("gdb.sock", "gdb.sock"),
            ("-", "-"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), meaning);
        }
    }

    #[test]
    fn any_other_is_refused() {
        for text in ["0.0.0.0:1234", "[::]:1234", "name.invalid:1234"] {
            assert!(matches!(text.parse::<Address>(), Err(GdbError::NotLoopback(_))), "{text}");
        }
        for text in ["", ":", "localhost:http", "70000"] {
            assert!(matches!(text.parse::<Address>(), Err(GdbError::BadAddress(_))), "{text}");
        }
    }
}
