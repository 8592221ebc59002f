//! A background thread for jobs of some microseconds.
//!
//! On a busy host the thread may wake late, or never. So its owner must be ready to do the job itself.

use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

/// Jobs come in bursts, and waking a thread takes longer than one of them. So it spins this long after each.
const SPIN: Duration = Duration::from_micros(500);

/// One whose jobs can wait a little sleeps instead, for so long at a time and so often. Its owner then need not wake it,
/// and it leaves its core to other threads.
const NAP: Duration = Duration::from_micros(50);
const NAPS: usize = 30;

/// The thread ends when this is dropped.
pub struct WorkerThread(SyncSender<()>);

impl WorkerThread {
    /// Starts a thread that calls `work` after each wake, or once for several. Returns `None` if the host refuses.
    pub fn new(name: &str, work: impl FnMut() + Send + 'static) -> Option<Self> {
        Self::start(name, spin_until_woken, work)
    }

    /// The same, for jobs that may wait a tenth of a millisecond.
    pub fn unhurried(name: &str, work: impl FnMut() + Send + 'static) -> Option<Self> {
        Self::start(name, nap_until_woken, work)
    }

    fn start(
        name: &str,
        wait: fn(&Receiver<()>) -> Option<()>,
        mut work: impl FnMut() + Send + 'static,
    ) -> Option<Self> {
        let (sender, wakes) = mpsc::sync_channel(1);
        let serve = move || std::iter::from_fn(|| wait(&wakes)).for_each(|()| work());
        thread::Builder::new().name(name.into()).spawn(serve).ok().map(|_| Self(sender))
    }

    /// It never waits.
    pub fn wake(&self) {
        _ = self.0.try_send(());
    }
}

fn nap_until_woken(wakes: &Receiver<()>) -> Option<()> {
    let woken = (0..NAPS).find_map(|_| wakes.try_recv().inspect_err(|_| thread::sleep(NAP)).ok());
    woken.or_else(|| wakes.recv().ok())
}

fn spin_until_woken(wakes: &Receiver<()>) -> Option<()> {
    let start = Instant::now();
    loop {
        match wakes.try_recv() {
            Err(TryRecvError::Empty) if start.elapsed() < SPIN => thread::yield_now(),
            Err(_) => return wakes.recv().ok(),
            Ok(()) => return Some(()),
        }
    }
}
