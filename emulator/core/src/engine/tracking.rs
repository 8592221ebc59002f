//! Decides when to pay for moving tags.
//!
//! Tracked code must run while a register has a tag, and is the faster choice while code keeps touching tagged
//! bytes. Each switch empties the TLB, so a guest that causes many is kept tracked for longer.

use std::ops::Range;

use super::guessing::Guessing;
use super::translate::Tagging;
use crate::architecture::Mode;
use crate::layout::Layout;
use crate::state::State;
use crate::walk::Privilege;

/// The shortest and longest stays in tracked code, in instructions.
const STAY: Range<u64> = 10_000..5_000_000;
/// A stay also ends after so many blocks were interpreted. Cold code costs several times as much with tags.
const MAX_INTERPRETED: u64 = 256;
/// Running an instruction alone costs about as much as tracking this many instructions.
const INSTRUCTIONS_PER_MISS: u64 = 100;
/// Misses are weighed in batches of this many.
const MISS_BATCH: u64 = 256;

pub(super) struct Tracking {
    /// The part of the register file that can hold tags.
    registers: Range<usize>,
    /// See [`Layout::general_bytes`].
    general_bytes: usize,
    /// The instruction count at the last switch, or at the last batch of misses.
    since: u64,
    /// How many blocks have been interpreted since then.
    pub interpreted: u64,
    stay: u64,
    /// Whether the pass must see all code.
    pub is_permanent: bool,
    /// By privilege, whether the pass has an untagged form.
    pub has_untagged_form: [bool; 2],
    pub guessing: Guessing,
}

impl Tracking {
    pub fn new(layout: &Layout) -> Self {
        let (registers, general_bytes) = (0..layout.used_bytes(), layout.general_bytes);
        let (is_permanent, has_untagged_form, guessing) = Default::default();
        Self {
            registers,
            general_bytes,
            since: 0,
            stay: STAY.start,
            interpreted: 0,
            is_permanent,
            has_untagged_form,
            guessing,
        }
    }

    /// What the next blocks do about tags, and after how many ticks to ask again.
    #[inline(always)]
    pub fn choose_tagging(&mut self, state: &State, mode: Mode) -> (Tagging, u64) {
        let tagging = match state.tracking {
            false => Tagging::Plain,
            true if state.guards_tagged_stores() => Tagging::Guarded,
            true if state.is_alternate && mode.privilege == Privilege::User => Tagging::Alternate,
            true if !self.has_untagged_form[mode.privilege as usize] => Tagging::Tracked,
            true => match self.guessing.usual_ticks(state, self.general_bytes) {
                Some(stay) => return (Tagging::Tracked, stay),
                None => Tagging::Untagged,
            },
        };
        (tagging, u64::MAX)
    }

    /// Switches if it is time. `exposed` says whether anything but a block has had the chance to tag a register.
    #[inline]
    pub fn review(&mut self, state: &mut State, exposed: bool) {
        let elapsed = state.counts.instructions.abs_diff(self.since);
        if state.tracking {
            if (elapsed >= self.stay || self.interpreted > MAX_INTERPRETED) && !self.is_permanent {
                (self.since, self.interpreted) = (state.counts.instructions, 0);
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
        self.interpreted = 0;
        switch(state, true);
    }
}

pub(super) fn switch(state: &mut State, tracking: bool) {
    (state.tracking, state.tag_misses) = (tracking, 0);
    state.flush_tlb();
}
