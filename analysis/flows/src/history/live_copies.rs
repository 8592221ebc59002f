//! Turns changes to memory into copies with a birth and a death.
//!
//! A copy grows byte by byte, so its extent is settled only when the first of its bytes is about to be lost. It then
//! lives until the last of them is.
//!
//! A password hash makes billions of stores. So once an instruction has made many, what it stores goes into a working
//! area, unless it may be a part of a copy.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use sysemu_core::{PAGE_BYTES, PhysAddr};
use sysemu_guest::Site;

use super::changes::Change;
use super::copy::{Death, Kind, TrackedCopy};
use super::past_copies::PastCopies;
use super::shadow::{CLEAN, Holder, Shadow, UNSETTLED};
use super::site::Place;
use crate::forms::{Cluster, Clusters, Grams, Piece, Secrets, carve};

/// How far around a dying byte the rest of its copy is looked for, unless a secret is longer.
const REACH: std::ops::RangeInclusive<usize> = 64..=4096;
/// Past so many unsettled bytes, the older half is settled.
const MAX_UNSETTLED: usize = 1 << 18;
/// An instruction is frequent once it has made so many stores, and all together so many.
const FREQUENT_AFTER: (u64, u64) = (32, 20_000);
/// A store joins a working area that is so many bytes near, and was written so many instructions ago at most.
const AREA_REACH: (usize, u64) = (16, 1_000_000);

/// A byte whose copy is not known yet.
#[derive(Clone, Copy)]
struct Unsettled {
    /// Counts the changes.
    serial: u64,
    site: Site,
    is_frequent: bool,
    /// The instruction to blame for it, and where that one put it.
    writer: Option<(Site, u64)>,
}

pub(super) struct LiveCopies<'a> {
    secrets: &'a Secrets,
    grams: Grams,
    reach: u64,
    shadow: Shadow,
    unsettled: BTreeMap<Place, Unsettled>,
    /// By [`Holder`].
    living: Vec<Option<TrackedCopy>>,
    vacant: Vec<Holder>,
    past: PastCopies,
    tainted_bytes: u64,
    serial: u64,
    /// How many tainted stores there were, by processor and address of the instruction, and in all.
    stores: (FxHashMap<Place, u64>, u64),
    /// Kept between changes only for their room.
    scratch: (Vec<bool>, Vec<(Holder, u8)>),
}

impl<'a> LiveCopies<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        let longest = secrets.iter().map(<[u8]>::len).max().unwrap_or(0);
        Self {
            secrets,
            grams: Grams::of(secrets),
            reach: (2 * longest).clamp(*REACH.start(), *REACH.end()) as u64,
            shadow: Shadow::default(),
            unsettled: BTreeMap::new(),
            living: Vec::new(),
            vacant: Vec::new(),
            past: PastCopies::default(),
            tainted_bytes: 0,
            serial: 0,
            stores: Default::default(),
            scratch: Default::default(),
        }
    }

    pub fn tainted_bytes(&self) -> u64 {
        self.tainted_bytes
    }

    pub fn apply(&mut self, change: Change<'_>) {
        let (place, is_tainted) = ((change.site.processor, change.physical), change.tags.iter().any(|&tag| tag != 0));
        if !is_tainted && self.shadow.get(place).is_none() {
            return;
        }
        let (mut matched, mut lost) = std::mem::take(&mut self.scratch);
        self.overwrite(change, &mut lost);
        if is_tainted {
            self.assign(change, &mut matched, &mut lost);
        }
        // Only now, or a working area would end each time that it is rewritten.
        for (holder, value) in lost.drain(..) {
            self.release(holder, Death { site: change.site, replacement: change.written.then_some(value) });
        }
        self.scratch = (matched, lost);
        if self.unsettled.len() > MAX_UNSETTLED {
            let mut serials: Vec<_> = self.unsettled.values().map(|byte| byte.serial).collect();
            self.settle_up_to(*serials.select_nth_unstable(MAX_UNSETTLED / 2).1);
        }
    }

    /// Ends what a processor had in any but these `pages`.
    pub fn keep_only(&mut self, site: Site, pages: &[usize]) {
        for page in self.shadow.pages_of(site.processor).into_iter().filter(|it| pages.binary_search(it).is_err()) {
            let (physical, zeros) = ((page * PAGE_BYTES) as u64, &[0; PAGE_BYTES]);
            self.apply(Change { site, physical, bytes: zeros, tags: zeros, written: false, original: None });
            self.shadow.remove(site.processor, page);
        }
    }

    /// Every copy, those that still live included.
    pub fn finish(mut self) -> Vec<TrackedCopy> {
        self.settle_up_to(u64::MAX);
        self.past.copies.extend(self.living.into_iter().flatten());
        self.past.copies
    }

    /// Puts the new content in the shadow. Each byte that changes is left without a holder, and that goes into `lost`.
    fn overwrite(&mut self, change: Change<'_>, lost: &mut Vec<(Holder, u8)>) {
        let (place, start) = ((change.site.processor, change.physical), PhysAddr(change.physical).page_offset());
        let mut page = self.shadow.page(place);
        for (index, (&value, &tag)) in change.bytes.iter().zip(change.tags).enumerate() {
            let (at, kept) = (start + index, if tag == 0 { 0 } else { value });
            if (page.bytes[at], page.tags[at]) == (kept, tag) {
                continue;
            }
            if page.holders[at] == UNSETTLED {
                self.settle((place.0, place.1 + index as u64));
                page = self.shadow.page(place);
            }
            let holder = std::mem::replace(&mut page.holders[at], CLEAN);
            lost.extend((holder != CLEAN).then_some((holder, value)));
            self.tainted_bytes = self.tainted_bytes + u64::from(tag != 0) - u64::from(holder != CLEAN);
            (page.bytes[at], page.tags[at]) = (kept, tag);
        }
    }

    /// Gives each new tainted byte a holder. Computed bytes that now complete a part of a copy leave theirs.
    fn assign(&mut self, change: Change<'_>, matched: &mut Vec<bool>, lost: &mut Vec<(Holder, u8)>) {
        let Change { site, physical, written, original, .. } = change;
        let (start, base) = (PhysAddr(physical).page_offset(), physical - PhysAddr(physical).page_offset() as u64);
        let (own, margin) = (start..start + change.bytes.len(), if written { Grams::LENGTH - 1 } else { 0 });
        let window = own.start.saturating_sub(margin)..PAGE_BYTES.min(own.end + margin);
        let is_frequent = written && self.count_store(site);
        let is_narrow = change.tags.iter().filter(|&&tag| tag != 0).count() < Grams::LENGTH;
        let is_area = |copy: &TrackedCopy| copy.kind == Kind::WorkingArea;
        let mut area = if is_frequent { self.area_near(site, base, own.clone(), lost) } else { None };
        // For each byte of a page that the kernel copied, whether the original is in a working area, and its writer.
        let originals: Option<Vec<_>> = original.map(|first| {
            let places = (first..).take(own.len()).map(|address| (site.processor, address));
            places.map(|it| (self.copy_at(it).is_some_and(is_area), self.writer_of(it))).collect()
        });

        self.serial += 1;
        let page = self.shadow.page((site.processor, physical));
        matched.clear();
        matched.resize(window.len(), false);
        if written {
            self.grams.mark(&page.bytes[window.clone()], &page.tags[window.clone()], matched);
        }
        for (at, &is_matched) in window.zip(&*matched).filter(|&(at, _)| page.tags[at] != 0) {
            let (holder, byte, address) = (page.holders[at], page.bytes[at], base + at as u64);
            if holder != CLEAN {
                let copy = self.living.get(holder as usize).and_then(Option::as_ref);
                if !(is_matched && copy.is_some_and(|it| it.piece.is_computed())) {
                    continue;
                }
                lost.push((holder, byte));
            }
            let (is_computed, writer) = match &originals {
                Some(originals) => originals[at - start],
                None => (!(is_narrow && self.grams.has_value(byte)), written.then_some((site, address))),
            };
            if is_frequent && is_computed && !is_matched {
                let new = || add_copy(&mut self.living, &mut self.vacant, TrackedCopy::working_area(site, address));
                page.holders[at] = *area.get_or_insert_with(new);
                let copy = self.living[page.holders[at] as usize].as_mut().expect("the area lives");
                copy.add(address, byte, page.tags[at]);
                copy.writer = Some(site);
            } else {
                page.holders[at] = UNSETTLED;
                let byte = Unsettled { serial: self.serial, site, is_frequent, writer };
                self.unsettled.insert((site.processor, address), byte);
            }
        }
    }

    /// Returns whether the instruction is frequent.
    fn count_store(&mut self, site: Site) -> bool {
        let own = self.stores.0.entry((site.processor, site.pc)).or_default();
        (*own, self.stores.1) = (*own + 1, self.stores.1 + 1);
        *own > FREQUENT_AFTER.0 && self.stores.1 > FREQUENT_AFTER.1
    }

    /// The working area that a store to `offsets` in the page at `base` joins. It has taken `lost` from their holders.
    fn area_near(&self, site: Site, base: u64, offsets: Range<usize>, lost: &[(Holder, u8)]) -> Option<Holder> {
        let is_in_use = |holder: &Holder| {
            let area = self.copy(*holder).filter(|copy| copy.kind == Kind::WorkingArea);
            area.and_then(|area| area.writer)
                .is_some_and(|last| site.counts.instructions - last.counts.instructions <= AREA_REACH.1)
        };
        lost.iter().map(|&(holder, _)| holder).find(is_in_use).or_else(|| {
            let near = offsets.start.saturating_sub(AREA_REACH.0)..PAGE_BYTES.min(offsets.end + AREA_REACH.0);
            self.shadow.get((site.processor, base))?.holders[near].iter().copied().find(is_in_use)
        })
    }

    fn copy(&self, holder: Holder) -> Option<&TrackedCopy> {
        self.living.get(holder as usize)?.as_ref()
    }

    fn copy_at(&self, place: Place) -> Option<&TrackedCopy> {
        self.copy(self.shadow.holder(place))
    }

    /// The instruction to blame for the byte at `place`, and where that one put it.
    fn writer_of(&self, place: Place) -> Option<(Site, u64)> {
        match self.shadow.holder(place) {
            UNSETTLED => self.unsettled[&place].writer,
            holder => {
                let copy = self.copy(holder)?;
                Some((copy.writer?, copy.written_at.wrapping_add(place.1 - copy.cluster.address)))
            }
        }
    }

    fn release(&mut self, holder: Holder, death: Death) {
        let slot = &mut self.living[holder as usize];
        slot.iter_mut().for_each(|copy| copy.living_bytes -= 1);
        if let Some(copy) = slot.take_if(|copy| copy.living_bytes == 0) {
            self.vacant.push(holder);
            self.past.add(TrackedCopy { died: Some(death), ..copy });
        }
    }

    fn settle_up_to(&mut self, serial: u64) {
        let old = self.unsettled.iter().filter(|(_, byte)| byte.serial <= serial);
        for place in old.map(|(place, _)| *place).collect::<Vec<_>>() {
            if self.shadow.holder(place) == UNSETTLED {
                self.settle(place);
            }
        }
    }

    /// Makes the copy that the unsettled byte at `place` belongs to.
    fn settle(&mut self, place: Place) {
        let (mut cluster, mut piece) = self.piece_around(place, |_| true);
        if piece.is_computed() {
            // Nothing but their writer ties computed bytes to their neighbours.
            let pc = self.unsettled[&place].site.pc;
            (cluster, piece) = self.piece_around(place, |byte| byte.site.pc == pc);
        }
        let (cluster, piece) = cluster.only(piece);
        let addresses = (cluster.address..).zip(&cluster.tags).filter(|(_, tag)| **tag != 0).map(|it| it.0);
        let take = |address| (address, self.unsettled.remove(&(place.0, address)).expect("the piece is unsettled"));
        let bytes: Vec<_> = addresses.map(take).collect();
        let born = bytes.iter().map(|(_, byte)| byte.site).min_by_key(|site| site.counts.instructions);
        let written = bytes.iter().filter_map(|(address, byte)| Some((byte.site, byte.writer?, address)));
        let last = written.max_by_key(|(site, (writer, _), _)| (site.counts.instructions, writer.counts.instructions));
        let copy = TrackedCopy {
            born: born.expect("a piece has a tainted byte"),
            writer: last.map(|(_, (writer, _), _)| writer),
            written_at: last
                .map_or(cluster.address, |(_, (_, at), address)| at.wrapping_sub(address - cluster.address)),
            died: None,
            living_bytes: bytes.len(),
            kind: if bytes.iter().all(|(_, byte)| byte.is_frequent) { Kind::Frequent } else { Kind::Single },
            rewrites: None,
            cluster,
            piece,
        };
        let holder = add_copy(&mut self.living, &mut self.vacant, copy);
        for (address, _) in bytes {
            self.shadow.page((place.0, address)).holders[PhysAddr(address).page_offset()] = holder;
        }
    }

    /// The piece that holds `place`, among the unsettled bytes near it that `belongs` accepts.
    fn piece_around(&self, place: Place, belongs: impl Fn(&Unsettled) -> bool) -> (Cluster, Piece) {
        let (cluster, piece) = self.piece_within(place, 2 * self.reach, &belongs);
        let may_go_on = cluster.address + piece.range.end as u64 > place.1 + self.reach;
        if may_go_on { self.piece_within(place, 2 * *REACH.end() as u64, &belongs) } else { (cluster, piece) }
    }

    fn piece_within(&self, place: Place, ahead: u64, belongs: impl Fn(&Unsettled) -> bool) -> (Cluster, Piece) {
        let (processor, address) = place;
        let near = (processor, address.saturating_sub(self.reach))..=(processor, address + ahead);
        let mut clusters = Clusters::default();
        for (&place, _) in self.unsettled.range(near).filter(|(_, byte)| belongs(byte)) {
            if place.1 > address && !clusters.reaches(place.1) {
                break;
            }
            let (page, at) = (self.shadow.get(place).expect("it is tainted"), PhysAddr(place.1).page_offset());
            clusters.add(place.1, page.bytes[at], page.tags[at]);
        }
        let cluster = clusters.finish().pop().expect("the byte itself is in the last cluster");
        let offset = (address - cluster.address) as usize;
        let piece = carve(&cluster, self.secrets).into_iter().find(|piece| piece.range.contains(&offset));
        (cluster, piece.expect("each tainted byte is in a piece"))
    }
}

fn add_copy(living: &mut Vec<Option<TrackedCopy>>, vacant: &mut Vec<Holder>, copy: TrackedCopy) -> Holder {
    let holder = vacant.pop().unwrap_or_else(|| {
        living.push(None);
        living.len() as Holder - 1
    });
    living[holder as usize] = Some(copy);
    holder
}

#[cfg(test)]
mod tests {
    use sysemu_core::Counts;

    use super::*;
    use crate::report::Form;

    fn write(live_copies: &mut LiveCopies<'_>, instructions: u64, physical: u64, bytes: &[u8], tag: u8) {
        let site = Site { processor: 0, counts: Counts { instructions, ticks: instructions, branches: 0 }, pc: 0 };
        let tags = &vec![tag; bytes.len()];
        live_copies.apply(Change { site, physical, bytes, tags, written: true, original: None });
    }

    fn lives(copies: &[TrackedCopy]) -> Vec<(u64, Form, u64, Option<u64>)> {
        let life = |copy: &TrackedCopy| {
            let died = copy.died.map(|death| death.site.counts.instructions);
            (copy.cluster.address, copy.piece.form, copy.born.counts.instructions, died)
        };
        copies.iter().map(life).collect()
    }

    #[test]
    fn a_copy_lives_from_its_first_byte_to_its_last() {
        let secrets = Secrets::new(&[b"hunter2\n".to_vec()], &[]);
        let mut live_copies = LiveCopies::new(&secrets);
        write(&mut live_copies, 10, 0x100, b"hun", 1);
        write(&mut live_copies, 20, 0x103, b"ter2", 1);
        write(&mut live_copies, 25, 0x100, b"hunter2", 1);
        write(&mut live_copies, 30, 0x100, &[0; 4], 0);
        assert_eq!(live_copies.tainted_bytes(), 3);
        write(&mut live_copies, 40, 0x104, b"XYZ", 1);
        let expected = [(0x100, Form::Verbatim, 10, Some(40)), (0x104, Form::Derived, 40, None)];
        assert_eq!(lives(&live_copies.finish()), expected);
    }

    #[test]
    fn a_loop_adds_no_copies_as_it_goes_on_and_hides_none() {
        let secrets = Secrets::new(&[b"hunter22\n".to_vec()], &[]);
        let after_rounds = |rounds: u64| {
            let mut live_copies = LiveCopies::new(&secrets);
            for round in 0..rounds {
                let state = (round.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 0x8080_8080_8080_8080).to_le_bytes();
                write(&mut live_copies, 10 * round, 0x100 + round % 8 * 8, &state, 1);
                write(&mut live_copies, 10 * round + 1, 0x200, b"hunter22", 1);
                write(&mut live_copies, 10 * round + 2, 0x200, &state, 1);
            }
            // One byte of this copy is there already, by chance.
            write(&mut live_copies, 10 * rounds, 0x110, b"\xf1\xf2n\xf4\xf5\xf6\xf7\xf8", 1);
            write(&mut live_copies, 10 * rounds + 1, 0x110, b"hunter22", 1);
            assert_eq!(live_copies.tainted_bytes(), 72);
            let copies = live_copies.finish();
            assert!(lives(&copies).contains(&(0x110, Form::Verbatim, 10 * rounds + 1, None)));
            let made = |copy: &TrackedCopy| 1 + copy.rewrites.map_or(0, |(count, _)| count);
            assert_eq!(copies.iter().filter(|copy| copy.piece.is_whole).map(made).sum::<u64>(), rounds + 1);
            copies.len()
        };
        assert_eq!(after_rounds(10_000), after_rounds(40_000));
    }
}
