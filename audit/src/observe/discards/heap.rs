//! Notices heap blocks that are freed or moved unwiped, and pages that are unmapped so.
//!
//! A block is judged when the call returns, since an allocator may wipe what it is given.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sysemu_flows::DiscardKind;
use sysemu_guest::tracker::Tracker;

use super::excerpt::Excerpt;
use super::freed_log::FreedLog;
use super::list::{Discards, Origin};
use super::running::Running;

/// A call into the allocator with a block that holds something.
struct Pending {
    origin: Origin,
    block: u64,
    excerpts: Vec<Excerpt>,
}

pub struct HeapWatch {
    /// The call that each thread is in.
    pending: FxHashMap<u32, Pending>,
    pub log: FreedLog,
}

impl HeapWatch {
    pub fn new(log: FreedLog) -> Self {
        Self { pending: FxHashMap::default(), log }
    }

    /// Is called as `block` is handed to the allocator.
    pub fn enter(&mut self, how: DiscardKind, block: Range<u64>, running: Running, tracker: &mut Tracker) {
        let (cpu, excerpts) = (running.cpu, running.excerpts(block.clone()));
        // One allocator may pass the block on to another, wiped or not.
        if let Some(outer) = self.outer_call(running) {
            let now = |excerpt: &Excerpt| running.excerpts(excerpt.addresses());
            if block.contains(&outer.block) {
                outer.excerpts.retain(|excerpt| now(excerpt).iter().any(|it| !it.is_wiped(&cpu.state.memory)));
            }
            return;
        }
        let Some(return_address) = cpu.convention().return_address(cpu).filter(|_| !excerpts.is_empty()) else {
            return;
        };
        let origin = Origin { stack_top: cpu.stack_top(), return_address, ..running.origin(how) };
        if how == DiscardKind::Free {
            tracker.await_return(origin.stack_top, return_address);
        }
        self.pending.insert(running.thread, Pending { origin, block: block.start, excerpts });
    }

    /// Is called as the call whose return address lay at `stack_top` has returned.
    pub fn leave(&mut self, stack_top: u64, running: Running, discards: &mut Discards) {
        let is_over = |it: &Pending| it.origin.how == DiscardKind::Free && it.origin.stack_top == stack_top;
        if self.pending.get(&running.thread).is_some_and(is_over) {
            self.finish(running, discards, Some);
        }
    }

    /// Is called as `old` has become `new`.
    pub fn resized(&mut self, old: Range<u64>, new: Range<u64>, running: Running, discards: &mut Discards) {
        if self.pending.get(&running.thread).is_none_or(|it| it.block != old.start) {
            return;
        }
        self.finish(running, discards, |excerpt| {
            // A large block moves with its pages.
            let moved = excerpt.address.wrapping_sub(old.start).wrapping_add(new.start);
            let is_kept = running.cpu.physical(moved) == Some(excerpt.physical(0));
            let kept = if is_kept { new.end.saturating_sub(moved) as usize } else { 0 };
            excerpt.part(kept..excerpt.bytes.len())
        });
    }

    /// Is called as the program asks for `addresses` to be unmapped. Their tags are seen when the kernel frees them.
    pub fn unmap(&mut self, addresses: Range<u64>, running: Running) {
        if self.outer_call(running).is_none() {
            let origin = running.origin(DiscardKind::Unmap);
            running.excerpts(addresses).iter().for_each(|excerpt| self.log.add(origin, excerpt));
        }
    }

    /// The call into the allocator that the thread is in.
    fn outer_call(&mut self, running: Running) -> Option<&mut Pending> {
        let stack_top = running.guest.user_position()?.1;
        let is_under_way =
            |it: &Origin| stack_top <= it.stack_top && running.has_return_address(it.stack_top, it.return_address);
        self.pending.get_mut(&running.thread).filter(|outer| is_under_way(&outer.origin))
    }

    fn finish(&mut self, running: Running, discards: &mut Discards, dropped: impl Fn(Excerpt) -> Option<Excerpt>) {
        let Some(Pending { origin, excerpts, .. }) = self.pending.remove(&running.thread) else { return };
        for excerpt in excerpts.into_iter().filter_map(dropped).filter(|it| !it.is_wiped(&running.cpu.state.memory)) {
            self.log.add(origin, &excerpt);
            excerpt.tagged_part().into_iter().for_each(|tagged| discards.add_block(origin, tagged));
        }
    }
}
