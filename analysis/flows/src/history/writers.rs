//! Finds the instruction that last changed each of some tainted bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sysemu_core::{AddressSpace, Nanos, PhysAddr};
use sysemu_replay::{Interval, MemoryView, Point, ReplayError, Replayer, Touch, Touches};

use super::site::{Place, Write};
use super::watcher::{Sought, WriteProbe};
use sysemu_guest::Site;

/// What `places` hold where `replayer` stands.
pub(crate) fn contents(replayer: &Replayer, places: impl IntoIterator<Item = Place>) -> Sought {
    let memories = replayer.machine().memories();
    let content = |(processor, address): Place| {
        (memories[processor].bytes()[address as usize], memories[processor].tags()[address as usize])
    };
    places.into_iter().map(|place| (place, content(place))).collect()
}

/// Searches backwards through `span`, at whose end the bytes are as `sought`. One that a device wrote gets no answer.
pub(crate) fn last_writes(
    replayer: &mut Replayer,
    span: Range<Point>,
    sought: Sought,
) -> Result<BTreeMap<Place, Write>, ReplayError> {
    let ends = match span.end {
        Point::Instruction { processor, count } if sought.keys().all(|place| place.0 == processor) => {
            vec![count; processor + 1]
        }
        end => replayer.seek(end).map(|()| replayer.position().counts.iter().map(|it| it.instructions).collect())?,
    };
    let (intervals, places) = (replayer.replay().intervals(span.start, span.end), sought.keys().copied().collect());
    let mut search = WriterSearch { replayer, sought, places, ends, view: None, found: BTreeMap::new() };
    for (index, interval) in intervals.iter().enumerate().rev() {
        if search.sought.is_empty() {
            break;
        }
        let (is_first, is_last) = (index == 0, index + 1 == intervals.len());
        // Only the writes of tags are logged.
        let are_tagged = search.sought.values().all(|&(_, tag)| tag != 0);
        let touches = search.replayer.replay().touches_after(interval.checkpoint).filter(|_| are_tagged);
        // Only the stores tell of a tag that was gone again by the end of the interval.
        let is_logged = |touches: &Touches| search.sought.keys().all(|place| touches.stores(place.0).is_some());
        let touches = touches.filter(|touches| !is_last || is_logged(touches));
        let is_touched = touches.is_some();
        let Some(until) = touches.map_or(Some(Nanos::NEVER), |touches| search.look_up(&touches)) else { continue };
        // A tagged byte that is the same at both ends of an interval may have been wiped and written again within it.
        let arrived = if is_first { search.sought.keys().copied().collect() } else { search.arrived_in(interval)? };
        if is_last || is_touched || !arrived.is_empty() {
            search.replay(interval, until)?;
            search.sought.retain(|place, _| !arrived.contains(place));
        }
    }
    Ok(search.found)
}

struct WriterSearch<'a> {
    replayer: &'a mut Replayer,
    /// The bytes that have no answer yet.
    sought: Sought,
    /// All that were asked about, in order.
    places: Vec<Place>,
    /// Each processor's instruction count at the end of the span.
    ends: Vec<u64>,
    view: Option<MemoryView>,
    found: BTreeMap<Place, Write>,
}

impl WriterSearch<'_> {
    /// Takes what the log of an interval's stores can tell. Returns how far it must be replayed for the rest.
    fn look_up(&mut self, touches: &Touches) -> Option<Nanos> {
        let touch = |(processor, address): Place| touches.page(processor, PhysAddr(address));
        let unexplained = |place: Place| touch(place).filter(|it| it.has_deposit || touches.stores(place.0).is_none());
        for (processor, &end) in self.ends.iter().enumerate() {
            let stores = touches.stores(processor).unwrap_or_default().iter().rev();
            for store in stores.filter(|store| store.counts.instructions < end) {
                let site = Site { processor, counts: store.counts, pc: store.pc };
                let write = Write { site, copied_page: store.copied_page.map(|page| page.0) };
                let written = (processor, store.bytes.start)..(processor, store.bytes.end.max(store.bytes.start));
                let answered = self.sought.extract_if(written, |&place, _| unexplained(place).is_none());
                self.found.extend(answered.map(|(place, _)| (place, write)));
            }
        }
        self.sought.keys().filter_map(|&place| unexplained(place)).map(|Touch { until, .. }| until).max()
    }

    fn replay(&mut self, interval: &Interval, until: Nanos) -> Result<(), ReplayError> {
        let regions = self.replayer.machine().regions();
        let in_eeprom = |&(processor, address): &Place| {
            let mut eeproms = regions.iter().filter(|it| it.space == AddressSpace::Eeprom && it.memory == processor);
            eeproms.any(|region| region.bytes.contains(&(address as usize)))
        };
        let behind_ports = self.sought.keys().copied().filter(in_eeprom).collect();
        let mut watcher = WriteProbe { sought: &self.sought, behind_ports: &behind_ports, last: BTreeMap::new() };
        self.replayer.seek(interval.start)?;
        self.replayer.run_to_first_of(interval.end, until, Some(&mut watcher))?;
        let mut last = watcher.last;
        self.sought.retain(|place, _| !last.contains_key(place));
        self.found.append(&mut last);
        Ok(())
    }

    /// The sought bytes that were otherwise at the checkpoint before `interval`.
    fn arrived_in(&mut self, interval: &Interval) -> Result<BTreeSet<Place>, ReplayError> {
        let physical = |&(processor, address): &Place| (processor, PhysAddr(address));
        let view = self.view.get_or_insert_with(|| MemoryView::new(self.places.iter().map(physical).collect()));
        let then = self.places.iter().copied().zip(view.peek(self.replayer, interval.checkpoint)?);
        Ok(then.filter(|(place, then)| self.sought.get(place).is_some_and(|now| now != then)).map(|it| it.0).collect())
    }
}
