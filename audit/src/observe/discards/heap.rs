//! Notices heap blocks that are freed or moved unwiped.
//!
//! A block is judged when the call returns, since an allocator may wipe what it is given.

use std::collections::HashMap;
use std::ops::Range;

use sysemu_flows::DiscardKind;
use sysemu_guest::tracker::Tracker;

use super::excerpt::Excerpt;
use super::list::Discards;
use super::running::Running;

/// A call into the allocator with a block that holds something of the secret.
struct Pending {
    how: DiscardKind,
    block: u64,
    excerpts: Vec<Excerpt>,
    instructions: u64,
    stack_top: u64,
    return_address: u64,
}

/// The call that each thread is in.
#[derive(Default)]
pub struct HeapWatch(HashMap<u32, Pending>);

impl HeapWatch {
    /// Is called as `block` is handed to the allocator.
    pub fn enter(&mut self, how: DiscardKind, block: Range<u64>, running: Running, tracker: &mut Tracker) {
        let (cpu, excerpts) = (running.cpu, running.excerpts(block.clone()));
        // One allocator may pass the block on to another, wiped or not.
        if let Some(outer) = self.0.get_mut(&running.thread).filter(|outer| cpu.stack_top() <= outer.stack_top) {
            if block.contains(&outer.block) && excerpts.is_empty() {
                outer.excerpts.clear();
            }
            return;
        }
        let Some(return_address) = cpu.convention().return_address(cpu).filter(|_| !excerpts.is_empty()) else {
            return;
        };
        let (instructions, stack_top) = (running.instructions(), cpu.stack_top());
        if how == DiscardKind::Free {
            tracker.await_return(stack_top, return_address);
        }
        self.0.insert(
            running.thread,
            Pending { how, block: block.start, excerpts, instructions, stack_top, return_address },
        );
    }

    /// Is called as the call whose return address lay at `stack_top` has returned.
    pub fn leave(&mut self, stack_top: u64, running: Running, discards: &mut Discards) {
        if self.0.get(&running.thread).is_some_and(|it| it.how == DiscardKind::Free && it.stack_top == stack_top) {
            self.finish(running, discards, |excerpt| Some(excerpt.clone()));
        }
    }

    /// Is called as `old` has become `new`.
    pub fn resized(&mut self, old: Range<u64>, new: Range<u64>, running: Running, discards: &mut Discards) {
        if self.0.get(&running.thread).is_none_or(|it| it.block != old.start) {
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

    fn finish(&mut self, running: Running, discards: &mut Discards, dropped: impl Fn(&Excerpt) -> Option<Excerpt>) {
        let Some(call) = self.0.remove(&running.thread) else { return };
        for excerpt in call.excerpts.iter().filter_map(dropped).filter(|it| !it.is_wiped(&running.cpu.state.memory)) {
            discards.add_block(
                call.how,
                running.pid,
                (call.stack_top, call.return_address),
                excerpt,
                call.instructions,
            );
        }
    }
}
