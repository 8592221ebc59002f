//! Decides when to pay for moving tags.
//!
//! Tracked code must run while a register has a tag, and is the faster choice while code keeps touching tagged
//! bytes. Each switch empties the TLB, so a guest that causes many is kept tracked for longer.

use std::ops::Range;

use super::guessing::Guessing;
use crate::state::State;

/// The shortest and longest stays in tracked code, in instructions.
const STAY: Range<u64> = 10_000..5_000_000;
/// Running an instruction alone costs about as much as tracking this many instructions.
const INSTRUCTIONS_PER_MISS: u64 = 100;
/// Misses are weighed in batches of this many.
const MISS_BATCH: u64 = 256;

pub(super) struct Tracking {
    /// The part of the register file that can hold tags.
    registers: Range<usize>,
    /// The instruction count at the last switch, or at the last batch of misses.
    since: u64,
    stay: u64,
    /// Whether the pass must see all code.
    pub is_permanent: bool,
    /// By privilege, whether the pass has an untagged form.
    pub has_untagged_form: [bool; 2],
    pub guessing: Guessing,
}

impl Tracking {
    pub fn new(registers: Range<usize>) -> Self {
        let (is_permanent, has_untagged_form, guessing) = Default::default();
        Self { registers, since: 0, stay: STAY.start, is_permanent, has_untagged_form, guessing }
    }

    /// Switches if it is time. `exposed` says whether anything but a block has had the chance to tag a register.
    #[inline]
    pub fn review(&mut self, state: &mut State, exposed: bool) {
        let elapsed = state.counts.instructions.abs_diff(self.since);
        if state.tracking {
            if elapsed >= self.stay && !self.is_permanent {
                self.since = state.counts.instructions;
                if !state.registers().any_tagged(self.registers.clone()) {
                    switch(state, false);
                }
            }
        } else if exposed && state.registers().any_tagged(self.registers.clone()) {
            self.start(state, elapsed);
        } else if state.tag_misses >= MISS_BATCH {
            let misses = std::mem::take(&mut state.tag_misses);
            self.since = state.counts.instructions;
            if misses * INSTRUCTIONS_PER_MISS > elapsed && !state.interest.tagged_memory {
                self.start(state, elapsed);
            }
        }
    }

    fn start(&mut self, state: &mut State, plain_for: u64) {
        let stay = if plain_for < 8 * STAY.start { self.stay * 2 } else { self.stay / 4 };
        (self.stay, self.since) = (stay.clamp(STAY.start, STAY.end), state.counts.instructions);
        switch(state, true);
    }
}

pub(super) fn switch(state: &mut State, tracking: bool) {
    (state.tracking, state.tag_misses) = (tracking, 0);
    state.flush_tlb();
}
