//! The way to gdb, and keeping it from giving up while an answer takes a replay.

use std::io::{self, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

/// gdb waits two seconds for each byte, and passes over those that are outside a packet.
const FILLER: &[u8] = b"\n";
const FILLER_EVERY: Duration = Duration::from_millis(300);

/// Clones write to the same stream.
#[derive(Clone)]
pub(crate) struct SharedWriter(Arc<Mutex<dyn Write + Send>>);

impl SharedWriter {
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(writer)))
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let mut writer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        writer.write_all(bytes).and_then(|()| writer.flush())
    }

    /// Does `work`, which must send nothing, while gdb waits for a reply.
    pub fn keep_waiting<T>(&self, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            let (_working, done) = channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(FILLER_EVERY) == Err(RecvTimeoutError::Timeout) && self.send(FILLER).is_ok() {}
            });
            work()
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn filler_is_sent_for_as_long_as_the_work_lasts() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut received = [0; 2];
        SharedWriter::new(writer).keep_waiting(|| reader.read_exact(&mut received)).unwrap();
        assert_eq!(received, *b"\n\n");
    }
}
