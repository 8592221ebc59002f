//! Looks at standard input without taking it, so that what a program leaves unread is still there for the next.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Seek};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::pipe::{SpliceFlags, tee};
use sysemu_session::stdio::PIPE_CHUNK_BYTES;

pub struct Lookahead {
    input: File,
    kind: Kind,
}

enum Kind {
    /// With a pipe of our own, to which Linux copies the start of the other.
    Pipe(PipeReader, PipeWriter),
    /// Of any family: only `recv` is used.
    Socket(TcpStream),
    File,
    /// Such as `/dev/urandom`, where a look takes the bytes.
    Device,
}

impl Lookahead {
    pub fn new(input: File) -> io::Result<Self> {
        let kind = match input.metadata()?.file_type() {
            it if it.is_fifo() => io::pipe().map(|(reader, writer)| Kind::Pipe(reader, writer))?,
            it if it.is_socket() => Kind::Socket(OwnedFd::from(input.try_clone()?).into()),
            it if it.is_char_device() => Kind::Device,
            _ => Kind::File,
        };
        Ok(Self { input, kind })
    }

    /// The first bytes, or none at the end. `None` if nothing has come within `patience`.
    pub fn peek(&mut self, patience: Duration) -> io::Result<Option<Vec<u8>>> {
        match poll(&mut [PollFd::new(&self.input, PollFlags::IN)], patience.try_into().ok().as_ref()) {
            Ok(0) | Err(rustix::io::Errno::INTR) => return Ok(None),
            ready => _ = ready?,
        }
        let mut bytes = vec![0; PIPE_CHUNK_BYTES];
        let length = match &mut self.kind {
            Kind::Pipe(reader, writer) => {
                let length = tee(&self.input, writer, bytes.len(), SpliceFlags::empty())?;
                reader.read_exact(&mut bytes[..length]).map(|()| length)?
            }
            Kind::Socket(socket) => socket.peek(&mut bytes)?,
            Kind::File => self.input.read_at(&mut bytes, (&self.input).stream_position()?)?,
            Kind::Device => self.input.read(&mut bytes)?,
        };
        bytes.truncate(length);
        Ok(Some(bytes))
    }

    /// Takes this many of the bytes that were looked at.
    pub fn consume(&mut self, bytes: u64) -> io::Result<()> {
        match self.kind {
            Kind::File => self.input.seek_relative(bytes as i64),
            Kind::Device => Ok(()),
            _ => io::copy(&mut (&self.input).take(bytes), &mut io::sink()).map(drop),
        }
    }
}
