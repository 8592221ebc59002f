//! Keeps guest time from running ahead of the wall clock.

use std::time::{Duration, Instant};

use sysemu_core::Nanos;

/// A guest that has fallen further behind does not catch up, or its timers would fire in a burst.
const MAX_LAG: Duration = Duration::from_millis(100);

/// A moment at which both clocks agreed.
pub struct Throttle {
    host: Instant,
    guest: Nanos,
}

impl Throttle {
    pub fn new(host: Instant, guest: Nanos) -> Self {
        Self { host, guest }
    }

    /// How long to wait before the guest may run on.
    pub fn lead(&mut self, host: Instant, guest: Nanos) -> Duration {
        let (host_elapsed, guest_elapsed) = (host - self.host, Duration::from_nanos(guest.0 - self.guest.0));
        if host_elapsed > guest_elapsed + MAX_LAG {
            *self = Self::new(host, guest);
        }
        guest_elapsed.saturating_sub(host_elapsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fast_guest_waits_and_a_slow_one_earns_no_credit() {
        let start = Instant::now();
        let mut throttle = Throttle::new(start, Nanos(0));
        let mut lead =
            |host, guest: u64| throttle.lead(start + Duration::from_millis(host), Nanos(guest * 1_000_000)).as_millis();
        assert_eq!([lead(1, 10), lead(5000, 20), lead(5001, 30)], [9, 0, 9]);
    }
}
