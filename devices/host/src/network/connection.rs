//! One TCP connection into the guest, and the host's end of it.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

use smoltcp::socket::tcp::{Socket, State};

/// Who talks to the guest.
pub(super) enum Peer {
    /// A program on the host. The stream does not block.
    Host(TcpStream),
    /// Bytes to send. Whatever comes back is dropped.
    Message(VecDeque<u8>),
}

impl Peer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Peer::Host(stream) => stream.read(buffer),
            Peer::Message(bytes) => bytes.read(buffer),
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Peer::Host(stream) => stream.write(bytes),
            Peer::Message(_) => Ok(bytes.len()),
        }
    }

    /// Closes the host's end. What the guest has already sent is dropped from then on, so that the socket can go.
    fn abort(&mut self, socket: &mut Socket) {
        *self = Peer::Message(VecDeque::new());
        socket.abort();
    }

    /// Moves what can be moved both ways, and passes on each end of file.
    pub fn relay(&mut self, socket: &mut Socket) {
        let counted = |outcome: io::Result<usize>| (*outcome.as_ref().unwrap_or(&0), outcome);
        while socket.can_send() {
            match socket.send(|space| counted(self.read(space))) {
                Ok(Ok(0)) => socket.close(),
                Ok(Ok(_)) => {}
                Ok(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => break,
                _ => return self.abort(socket),
            }
        }
        while socket.can_recv() {
            match socket.recv(|bytes| counted(self.write(bytes))) {
                Ok(Ok(1..)) => {}
                Ok(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => break,
                _ => return self.abort(socket),
            }
        }
        if let Peer::Host(stream) = self
            && socket.state() != State::SynSent
            && !socket.may_recv()
        {
            // This fails only if the host's end is gone, which the next read reports.
            stream.shutdown(Shutdown::Write).ok();
        }
    }
}
