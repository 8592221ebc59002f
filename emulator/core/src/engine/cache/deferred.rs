//! Lifts a trace on the compiler's thread, from a copy of its page. The guest's own thread runs basic blocks meanwhile.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::address::{PhysAddr, VirtAddr};
use crate::architecture::{Architecture, Mode};
use crate::compiler::BlockSource;
use crate::engine::history::BranchHistory;
use crate::engine::translate::{Extent, Request, Tagging, Translation, Translator};
use crate::interest::Interest;
use crate::memory::Memory;
use crate::pass::Profiling;

thread_local! {
    static TRANSLATOR: RefCell<Translator> = RefCell::default();
}

/// All that a plain trace within one page is lifted from. Its first instruction has been lifted before.
pub(super) struct Snapshot {
    pub architecture: Arc<dyn Architecture>,
    pub mode: Mode,
    pub pc: VirtAddr,
    pub physical: PhysAddr,
    pub bytes: Arc<[u8]>,
    pub history: BranchHistory,
    pub interest: Interest,
}

/// What the cache must know of a trace before that runs.
pub(in crate::engine) struct Summary {
    pub max_ticks: u16,
    /// Where it came from. Nothing has watched those bytes since they were copied.
    pub sources: SmallVec<[(PhysAddr, usize); 4]>,
    bytes: SmallVec<[u8; 128]>,
}

impl Snapshot {
    /// The summary is there once the source has been called.
    pub fn defer(self) -> (BlockSource, Arc<OnceLock<Summary>>) {
        let summary = Arc::new(OnceLock::new());
        let shared = Arc::clone(&summary);
        let lift = move |translator: &mut Translator| {
            let Ok(Translation { block, sources, .. }) = translator.translate(&self.request()) else {
                unreachable!("only the first instruction can fail")
            };
            let mut bytes = SmallVec::new();
            sources.iter().for_each(|&(start, len)| bytes.extend_from_slice(&self.bytes[start.page_offset()..][..len]));
            _ = shared.set(Summary { max_ticks: block.max_ticks(), sources: sources.into(), bytes });
            Arc::new(block.clone())
        };
        (Box::new(|| TRANSLATOR.with_borrow_mut(lift)), summary)
    }

    fn request(&self) -> Request<'_> {
        Request {
            architecture: &*self.architecture,
            mode: self.mode,
            pc: self.pc,
            page: (self.physical, &self.bytes),
            next_page: None,
            interest: &self.interest,
            extent: Extent::Trace(&self.history),
            tagging: Tagging::Plain,
            profiling: Profiling::Off,
            is_fallback: false,
            runs_alone: false,
            will_be_replaced: false,
        }
    }
}

impl Summary {
    /// Whether `memory` still holds the bytes that the trace came from.
    pub fn is_current(&self, memory: &Memory) -> bool {
        let mut rest = &self.bytes[..];
        self.sources.iter().all(|&(start, len)| memory.read(start, len) == rest.split_off(..len))
    }
}
