//! Has a [`Writer`] do its work on another thread while the guest runs on, or on this one when it cannot wait.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::Duration;

use sysemu_core::Doorbell;

use super::writer::{Conventions, Order, Piece, Writer};

/// How long to wait for the assistant's piece before looking whether it has left the bench.
const RECHECK: Duration = Duration::from_millis(1);

/// Gives back the pieces in the order of their orders. `None` is one that did not fit.
pub struct Workshop {
    orders: Sender<Order>,
    pieces: Receiver<Option<Piece>>,
    bench: Arc<Mutex<Bench>>,
    assistant: Option<Doorbell>,
}

/// What it takes to fill orders, for one thread at a time.
struct Bench {
    writer: Writer,
    orders: Receiver<Order>,
    pieces: Sender<Option<Piece>>,
}

impl Bench {
    /// Returns `None` if there was none, or nobody wants it.
    fn fill_next_order(&mut self) -> Option<()> {
        self.pieces.send(self.writer.write(self.orders.try_recv().ok()?)).ok()
    }
}

impl Workshop {
    /// For an empty code space.
    pub fn new(conventions: &Conventions, in_background: bool) -> Self {
        let ((orders, inbox), (outbox, pieces)) = (mpsc::channel(), mpsc::channel());
        let bench = Arc::new(Mutex::new(Bench { writer: Writer::new(conventions), orders: inbox, pieces: outbox }));
        let shared = Arc::clone(&bench);
        let fill_orders = move || while shared.lock().is_ok_and(|mut bench| bench.fill_next_order().is_some()) {};
        let assistant = in_background.then(|| Doorbell::new("compiling", fill_orders)).flatten();
        Self { orders, pieces, bench, assistant }
    }

    pub fn order(&mut self, order: Order) {
        self.orders.send(order).expect("the bench lives as long");
        self.assistant.iter().for_each(Doorbell::ring);
    }

    /// The next piece, if it is done or if `wait`. One must be on order.
    pub fn collect(&mut self, wait: bool) -> Option<Option<Piece>> {
        loop {
            let piece = self.pieces.try_recv().ok();
            if piece.is_some() || !wait && self.assistant.is_some() {
                return piece;
            }
            match self.bench.try_lock() {
                Ok(mut bench) => _ = bench.fill_next_order(),
                // Blocking on the lock would last until the assistant had run out of orders.
                Err(TryLockError::WouldBlock) if let Ok(piece) = self.pieces.recv_timeout(RECHECK) => {
                    return Some(piece);
                }
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Poisoned(_)) => panic!("compiling has failed on another thread"),
            }
        }
    }
}
