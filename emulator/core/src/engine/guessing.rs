//! Decides when to run a pass's [`Form::Untagged`](crate::Form::Untagged).
//!
//! Each change of form costs a visit to the engine, so code that causes many stays in the usual form for longer.

use super::translate::MAX_STRAIGHT_INSTRUCTIONS;
use crate::state::State;

/// The untagged form repays a change after about so many ticks.
const PAYBACK: u64 = 1_000;
const LONGEST_STAY: u64 = 100_000;
/// Compiled code in the usual form comes back after so many ticks at the earliest, to have the registers looked at.
/// Any block must fit.
const SHORTEST_RUN: u64 = MAX_STRAIGHT_INSTRUCTIONS as u64;

#[derive(Default)]
pub(super) struct Guessing {
    /// The tick from which the untagged form may run again.
    resumes_at: u64,
    stay: u64,
}

impl Guessing {
    /// For how many ticks the usual form must run, if at all. The first `general` bytes of the registers decide.
    #[inline]
    pub fn usual_ticks(&mut self, state: &State, general: usize) -> Option<u64> {
        let now = state.counts.ticks;
        if self.resumes_at.wrapping_sub(now) > self.stay || self.resumes_at == now {
            if !state.registers().any_tagged(0..general) {
                return None;
            }
            self.fail(now);
        }
        Some((self.resumes_at - now).max(SHORTEST_RUN))
    }

    /// Notes that the untagged form could not go on at tick `now`.
    pub fn fail(&mut self, now: u64) {
        let has_paid = now.abs_diff(self.resumes_at) >= PAYBACK;
        self.stay = if has_paid { self.stay / 2 } else { (self.stay + self.stay / 4 + 4).min(LONGEST_STAY) };
        self.resumes_at = now + self.stay;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stay after each of `count` failures, each of which comes `ticks` after the untagged form has resumed.
    fn stays(guessing: &mut Guessing, count: usize, ticks: u64) -> Vec<u64> {
        let fail = |_| {
            guessing.fail(guessing.resumes_at + ticks);
            guessing.stay
        };
        (0..count).map(fail).collect()
    }

    #[test]
    fn early_failures_lengthen_the_stay_up_to_a_limit_and_late_ones_end_it() {
        let mut guessing = Guessing::default();
        let early = stays(&mut guessing, 60, PAYBACK - 1);
        assert!(early.is_sorted() && early[0] < SHORTEST_RUN && early[59] == LONGEST_STAY, "{early:?}");
        assert_eq!(stays(&mut guessing, 20, PAYBACK).pop(), Some(0));
    }
}
