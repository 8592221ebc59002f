//! Has a [`Writer`] do its work on another thread while the guest runs on, or on this one when it cannot wait.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::Duration;

use sysemu_core::WorkerThread;

use super::assembler::Position;
use super::space::Mapping;
use super::writer::{HostCode, Request, Writer};

/// How long to wait for the worker's code before trying the lock again.
const RECHECK: Duration = Duration::from_millis(1);
/// So much of the code space is backed at a time.
const PREFAULT_BYTES: u32 = 128 << 10;

/// Gives back the code in the order of the requests. `None` is one that did not fit.
pub struct CompileQueue {
    requests: Sender<Request>,
    results: Receiver<Option<HostCode>>,
    consumer: Arc<Mutex<Consumer>>,
    worker: Option<WorkerThread>,
}

/// The receiving end, held by one thread at a time.
struct Consumer {
    writer: Writer,
    requests: Receiver<Request>,
    results: Sender<Option<HostCode>>,
}

impl Consumer {
    /// Returns `None` if there was none, or nobody wants it.
    fn compile_next(&mut self) -> Option<()> {
        self.results.send(self.writer.write(self.requests.try_recv().ok()?)).ok()
    }
}

impl CompileQueue {
    /// With the code space's `mapping`, another thread compiles, and has the host back the space ahead.
    pub fn new(writer: Writer, mapping: Option<&Arc<Mapping>>) -> Self {
        let ((requests, inbox), (outbox, results)) = (mpsc::channel(), mpsc::channel());
        let consumer = Arc::new(Mutex::new(Consumer { writer, requests: inbox, results: outbox }));
        let worker = mapping.and_then(|mapping| {
            let (shared, mapping, mut backed) = (Arc::clone(&consumer), Arc::clone(mapping), [0; 3]);
            let compile_next = move || {
                let mut consumer = shared.lock().ok()?;
                consumer.compile_next().map(|()| consumer.writer.ends())
            };
            WorkerThread::unhurried("compiling", move || {
                while let Some(ends) = compile_next() {
                    backed.iter_mut().zip(ends).for_each(|(backed, end)| prefault_after(&mapping, end, backed));
                }
            })
        });
        Self { requests, results, consumer, worker }
    }

    pub fn submit(&mut self, request: Request) {
        self.requests.send(request).expect("the consumer lives as long");
        self.worker.iter().for_each(WorkerThread::wake);
    }

    /// The next result, if it is done or if `wait`. One must have been submitted.
    pub fn collect(&mut self, wait: bool) -> Option<Option<HostCode>> {
        loop {
            let compiled = self.results.try_recv().ok();
            if compiled.is_some() || !wait && self.worker.is_some() {
                return compiled;
            }
            match self.consumer.try_lock() {
                Ok(mut consumer) => _ = consumer.compile_next(),
                // Blocking on the lock would last until the worker had run out of requests.
                Err(TryLockError::WouldBlock) if let Ok(compiled) = self.results.recv_timeout(RECHECK) => {
                    return Some(compiled);
                }
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Poisoned(_)) => panic!("compiling has failed on another thread"),
            }
        }
    }
}

/// `backed` is how far that has been done in the section of `end`.
fn prefault_after(mapping: &Mapping, Position(end): Position, backed: &mut u32) {
    let start = end.next_multiple_of(PREFAULT_BYTES);
    if start >= *backed {
        *backed = start + PREFAULT_BYTES;
        mapping.prefault(start..*backed);
    }
}
