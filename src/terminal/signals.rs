//! Signals, which ask a run to end properly.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// A signal this soon after the first is the same request: `timeout` sends each twice. A later one does not wait.
const GRACE: Duration = Duration::from_secs(2);

/// Gets the number of the next signal. It is `None` until the handlers are installed.
static LISTENER: Mutex<Option<Weak<AtomicI32>>> = Mutex::new(None);

fn listener() -> MutexGuard<'static, Option<Weak<AtomicI32>>> {
    LISTENER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For as long as `interrupted` lives, a signal sets it and does not end the process.
pub fn defer_to(interrupted: &Arc<AtomicI32>) -> io::Result<()> {
    if listener().replace(Arc::downgrade(interrupted)).is_none() {
        let signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        thread::Builder::new().name("signals".into()).spawn(|| watch(signals))?;
    }
    Ok(())
}

fn watch(mut signals: Signals) {
    let mut first: Option<Instant> = None;
    for signal in signals.forever() {
        let flag = listener().as_ref().and_then(Weak::upgrade);
        if flag.is_some_and(|flag| flag.swap(signal, Ordering::Relaxed) == 0) {
            first = Some(Instant::now());
        } else if first.is_none_or(|first| first.elapsed() > GRACE) {
            // The process ends here, whatever fails.
            let _ = crossterm::terminal::disable_raw_mode();
            let _ = emulate_default_handler(signal);
        }
    }
}

/// Makes passing the limit on a file's size an error to report, as a full disk is.
pub fn survive_file_size_limit() -> io::Result<()> {
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop)
}
