//! Remembers how to step out of the frame at each address of a process.

use rustc_hash::FxHashMap;
use sysemu_symbols::FrameRule;

use super::modules::ModuleId;

const RECENT: usize = 1024;

/// The file that an address is in, and its rule unless the frame needs more than one.
type KnownFrame = (ModuleId, Option<FrameRule>);

#[derive(Clone)]
pub(super) struct FrameRules {
    all: FxHashMap<u64, KnownFrame>,
    /// One for each remainder of an address. Each step of a walk waits for the last one's look-up.
    recent: [(u64, KnownFrame); RECENT],
}

impl FrameRules {
    /// Inlined, it would give its caller a frame of its own size.
    #[inline(never)]
    pub fn new() -> Box<Self> {
        // No address is in the slot before its own.
        let recent = std::array::from_fn(|slot| (slot as u64 + 1, (ModuleId::UNKNOWN, None)));
        Box::new(Self { all: FxHashMap::default(), recent })
    }

    #[inline(always)]
    pub fn get(&mut self, address: u64, find: impl FnOnce() -> KnownFrame) -> &KnownFrame {
        let slot = address as usize % RECENT;
        if self.recent[slot].0 != address {
            self.recall(address, find);
        }
        &self.recent[slot].1
    }

    #[cold]
    #[inline(never)]
    fn recall(&mut self, address: u64, find: impl FnOnce() -> KnownFrame) {
        self.recent[address as usize % RECENT] = (address, *self.all.entry(address).or_insert_with(find));
    }
}
