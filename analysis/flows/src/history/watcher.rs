//! A probe that notes the last instruction to give each of some bytes its content.

use std::collections::{BTreeMap, BTreeSet};

use sysemu_core::{Control, Interest, Probe, State, Step, Watch};

use super::site::{Place, Write};

/// The engine searches its watches one by one, so nearby ones are merged until there are no more than this.
const MAX_WATCHES: usize = 64;

/// The value and the tag of each byte whose writer is wanted.
pub(crate) type Sought = BTreeMap<Place, (u8, u8)>;

pub(super) struct WriteProbe<'a> {
    pub sought: &'a Sought,
    /// Bytes of EEPROM. The writer of one is the instruction that hands it to the device.
    pub behind_ports: &'a BTreeSet<Place>,
    pub last: BTreeMap<Place, Write>,
}

impl Probe for WriteProbe<'_> {
    fn interest(&self, index: usize) -> Interest {
        let addresses: Vec<_> =
            self.sought.range((index, 0)..=(index, u64::MAX)).map(|((_, address), _)| *address).collect();
        let mut gaps: Vec<_> = addresses.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable();
        let bridged = gaps.iter().nth_back(MAX_WATCHES - 1).copied().unwrap_or(1);
        let watch =
            |run: &[u64]| Watch { range: run[0]..run[run.len() - 1] + 1, physical: true, reads: false, writes: true };
        let watches = addresses.chunk_by(|a, b| b - a <= bridged).map(watch).collect();
        Interest { watches, tagged_memory: !self.behind_ports.is_empty(), ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let write = Write::of(step);
        for access in step.accesses.iter().filter(|access| access.write && access.port) {
            let handed = (access.bytes[0], access.tags[0]);
            for place in self.behind_ports.range((step.processor, 0)..=(step.processor, u64::MAX)) {
                let held = (state.memory.bytes()[place.1 as usize], state.memory.tags()[place.1 as usize]);
                if self.sought.get(place) == Some(&handed) && held != handed {
                    self.last.insert(*place, write);
                }
            }
        }
        for access in step.accesses.iter().filter(|access| access.write && !access.old_bytes.is_empty()) {
            let (first, processor) = (access.physical.0, step.processor);
            for (&place, &content) in
                self.sought.range((processor, first)..(processor, first + access.bytes.len() as u64))
            {
                let at = (place.1 - first) as usize;
                if (access.bytes[at], access.tags[at]) == content
                    && (access.old_bytes[at], access.old_tags[at]) != content
                {
                    self.last.insert(place, write);
                }
            }
        }
        Control::Continue
    }
}
