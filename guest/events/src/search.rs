//! Replaying just enough to find the nearest events.

use std::ops::{Range, RangeInclusive};

use sysemu_guest::search::{Direction, Searched, search};

use crate::error::EventError;
use crate::explorer::Explorer;
use crate::matcher::{Hit, Matcher};
use crate::selector::Selector;

/// The fewest and the most instructions that one step covers.
const WINDOW: RangeInclusive<u64> = 10_000..=256_000_000;

/// Each step covers this many times more than the last, so that a long search wastes only a share of its work.
const GROWTH: u64 = 4;

/// The most that one step returns.
const MAX_HITS: usize = 4096;

/// The result of one step of a search.
#[derive(Clone, Debug)]
pub struct Found {
    /// The instruction counts that were searched. They are never none, unless none were asked for.
    pub searched: Range<u64>,
    /// Every hit there, in order of time.
    pub hits: Vec<Hit>,
}

/// A search for one kind of event, a step at a time.
pub struct Search {
    matcher: Matcher,
    window: u64,
    /// Where the last step ended. One that goes on from there may be longer.
    frontier: Option<u64>,
    searched: u64,
}

impl Search {
    /// Resolves the selector's names. This replays nothing.
    pub fn new(explorer: &Explorer, selector: Selector) -> Result<Self, EventError> {
        let matcher = Matcher::new(selector, &explorer.guest, &explorer.timeline, explorer.processor)?;
        Ok(Self { matcher, window: *WINDOW.start(), frontier: None, searched: 0 })
    }

    /// Searches the part of `counts` that is nearest to one end. A caller should not ask about a stretch twice. Once
    /// all of `counts` has been searched, a name that nothing in the recording has is an error.
    pub fn step(
        &mut self,
        explorer: &mut Explorer,
        counts: Range<u64>,
        direction: Direction,
    ) -> Result<Found, EventError> {
        let is_forwards = direction == Direction::Forwards;
        if self.frontier != Some(if is_forwards { counts.start } else { counts.end }) {
            self.window = *WINDOW.start();
        }
        let window = match direction {
            Direction::Forwards => counts.start..counts.end.min(counts.start.saturating_add(self.window)),
            Direction::Backwards => counts.start.max(counts.end.saturating_sub(self.window))..counts.end,
        };
        if is_forwards {
            explorer.timeline.seek_instruction(window.start)?;
        }
        let Searched { counts: searched, hits, .. } =
            search(&mut explorer.timeline, explorer.processor, (window, direction), MAX_HITS, &mut self.matcher)?;

        let length = searched.end.saturating_sub(searched.start);
        let growth = if hits.len() * GROWTH as usize <= MAX_HITS { GROWTH } else { 1 };
        // Going backwards, a step ends early at a stretch with hits.
        let full = if hits.len() < MAX_HITS { self.window.min(counts.end - counts.start).max(length) } else { length };
        self.window = full.saturating_mul(growth).clamp(*WINDOW.start(), *WINDOW.end());
        self.frontier = Some(if is_forwards { searched.end } else { searched.start });
        self.searched += length;
        if searched == counts {
            self.require_name(explorer)?;
        }
        Ok(Found { searched, hits: hits.into_iter().map(|(_, hit)| hit).collect() })
    }

    /// Replays until some program has the name, so that a misspelt one never passes for one with no events.
    fn require_name(&mut self, explorer: &mut Explorer) -> Result<(), EventError> {
        let (mut end, mut window) = (if self.searched < explorer.end() { explorer.end() } else { 0 }, *WINDOW.start());
        while let Some(name) = self.matcher.unknown_name() {
            if end == 0 {
                self.searched = explorer.end();
                return Err(EventError::NoSymbol(name.to_owned()));
            }
            let stretch = (end.saturating_sub(window)..end, Direction::Backwards);
            end =
                search(&mut explorer.timeline, explorer.processor, stretch, MAX_HITS, &mut self.matcher)?.counts.start;
            window = (window * GROWTH).min(*WINDOW.end());
        }
        Ok(())
    }
}
