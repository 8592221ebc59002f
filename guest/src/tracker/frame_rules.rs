//! Remembers how to step out of the frame at each address of a process.

use rustc_hash::FxHashMap;
use sysemu_symbols::FrameRule;

use super::modules::ModuleId;

const RECENT: usize = 512;

/// The file that an address is in, and its rule unless the frame needs more than one.
type KnownFrame = (ModuleId, Option<FrameRule>);

#[derive(Clone, Default)]
pub(super) struct FrameRules {
    all: FxHashMap<u64, KnownFrame>,
    /// Empty, or one for each remainder of an address. Each step of a walk waits for the last one's look-up.
    recent: Vec<(Option<u64>, KnownFrame)>,
}

impl FrameRules {
    #[inline(always)]
    pub fn recent(&self, address: u64) -> Option<&KnownFrame> {
        let (known, frame) = self.recent.get(address as usize % RECENT)?;
        (*known == Some(address)).then_some(frame)
    }

    pub fn get(&self, address: u64) -> Option<KnownFrame> {
        self.all.get(&address).copied()
    }

    pub fn insert(&mut self, address: u64, frame: KnownFrame) {
        self.all.insert(address, frame);
    }

    pub fn make_recent(&mut self, address: u64, frame: KnownFrame) {
        self.recent.resize(RECENT, (None, frame));
        self.recent[address as usize % RECENT] = (Some(address), frame);
    }
}
