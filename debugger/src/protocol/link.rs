//! Packets to and from gdb. A thread reads its bytes, so that a search can notice Ctrl-C without blocking.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Write};
use std::rc::Rc;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};

use super::fields::PACKET_BYTES;
use super::shared_writer::SharedWriter;

const QUEUED_BYTES: usize = 4096;
const ACKNOWLEDGEMENT: u8 = b'+';
/// Stands before a byte that would have a meaning, and which then has one bit flipped.
const ESCAPE: u8 = b'}';

struct Incoming {
    bytes: Receiver<u8>,
    peeked: Cell<Option<u8>>,
}

/// A connection to one gdb.
pub struct Link {
    incoming: Rc<Incoming>,
    acknowledges: bool,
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
            acknowledges: true,
            writer: SharedWriter::new(writer),
        }
    }

    /// A test for whether gdb has said something, or has gone.
    pub(super) fn has_input(&self) -> Box<dyn Fn() -> bool> {
        let incoming = self.incoming.clone();
        Box::new(move || {
            while incoming.peeked.get().is_none_or(|byte| byte == ACKNOWLEDGEMENT) {
                match incoming.bytes.try_recv() {
                    Ok(byte) => incoming.peeked.set(Some(byte)),
                    Err(error) => return error == TryRecvError::Disconnected,
                }
            }
            true
        })
    }

    /// The next packet, or `None` once gdb has gone. The streams lose nothing, so its sum is not checked.
    pub(super) fn receive(&self) -> Option<Vec<u8>> {
        let mut bytes = self.incoming.peeked.take().into_iter().chain(&self.incoming.bytes);
        bytes.find(|&byte| byte == b'$')?;
        let packet = bytes.by_ref().take_while(|&byte| byte != b'#').take(2 * PACKET_BYTES).collect();
        bytes.nth(1)?;
        if self.acknowledges {
            self.writer.send(&[ACKNOWLEDGEMENT]).ok()?;
        }
        Some(packet)
    }

    pub(super) fn send(&self, packet: &[u8]) -> io::Result<()> {
        let mut framed = vec![b'$'];
        for &byte in packet {
            if matches!(byte, b'$' | b'#' | b'*' | ESCAPE) {
                framed.extend([ESCAPE, byte ^ 0x20])
            } else {
                framed.push(byte)
            }
        }
        let sum = framed[1..].iter().fold(0_u8, |sum, &byte| sum.wrapping_add(byte));
        framed.extend(format!("#{sum:02x}").bytes());
        self.writer.send(&framed)
    }

    /// Has gdb show `text`, which it does only while it waits for a stop or for a monitor command.
    pub(super) fn print(&self, text: &str) {
        // A gdb that has gone is noticed at the reply.
        let _ = text
            .as_bytes()
            .chunks(PACKET_BYTES / 4)
            .try_for_each(|it| self.send(format!("O{}", hex::encode(it)).as_bytes()));
    }

    pub(super) fn stop_acknowledging(&mut self) {
        self.acknowledges = false;
    }
}
