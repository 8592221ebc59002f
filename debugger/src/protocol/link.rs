//! The byte stream to gdb. A thread reads it, so that a search can notice Ctrl-C without blocking.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Write};
use std::rc::Rc;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};

use gdbstub::conn::{Connection, ConnectionExt};

use super::shared_writer::SharedWriter;

const QUEUED_BYTES: usize = 4096;

struct Incoming {
    bytes: Receiver<u8>,
    peeked: Cell<Option<u8>>,
}

impl Incoming {
    fn peek(&self) -> io::Result<Option<u8>> {
        if self.peeked.get().is_none() {
            match self.bytes.try_recv() {
                Err(TryRecvError::Disconnected) => return Err(io::ErrorKind::UnexpectedEof.into()),
                byte => self.peeked.set(byte.ok()),
            }
        }
        Ok(self.peeked.get())
    }
}

/// A connection to one gdb.
pub struct Link {
    incoming: Rc<Incoming>,
    unsent: Vec<u8>,
    pub(super) writer: SharedWriter,
}

impl Link {
    /// Talks through any pair of streams.
    pub fn new(reader: impl Read + Send + 'static, writer: impl Write + Send + 'static) -> Self {
        let (sender, bytes) = sync_channel(QUEUED_BYTES);
        std::thread::spawn(move || {
            BufReader::new(reader).bytes().map_while(Result::ok).try_for_each(|byte| sender.send(byte))
        });
        Self {
            incoming: Rc::new(Incoming { bytes, peeked: Cell::new(None) }),
            unsent: Vec::new(),
            writer: SharedWriter::new(writer),
        }
    }

    /// A test for whether gdb has said something, or has gone.
    pub(super) fn has_input(&self) -> Box<dyn Fn() -> bool> {
        let incoming = self.incoming.clone();
        Box::new(move || !matches!(incoming.peek(), Ok(None)))
    }
}

impl Connection for Link {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.unsent.push(byte);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.send(&std::mem::take(&mut self.unsent))
    }
}

impl ConnectionExt for Link {
    fn read(&mut self) -> io::Result<u8> {
        self.flush()?;
        self.incoming
            .peeked
            .take()
            .or_else(|| self.incoming.bytes.recv().ok())
            .ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        self.incoming.peek()
    }
}
