//! Turns changes to single bytes into copies with a birth and a death.
//!
//! A copy grows byte by byte, so its extent is settled only when the first of its bytes is about to be lost. It then
//! lives until the last of them is.

use std::collections::BTreeMap;

use super::change_log::Change;
use super::site::Place;
use crate::forms::{Cluster, Clusters, Piece, Secrets, carve};
use crate::report::Form;
use sysemu_guest::Site;

/// How far around a dying byte the rest of its copy is looked for, unless a secret is longer.
const REACH: std::ops::RangeInclusive<usize> = 64..=4096;

/// Tainted bytes that existed together.
pub(super) struct Copy {
    pub cluster: Cluster,
    pub piece: Piece,
    /// Where its first byte appeared.
    pub born: Site,
    /// The last instruction that wrote to it, unless a device wrote all of it. In a page that the kernel copied, that
    /// is the writer of the original.
    pub writer: Option<Site>,
    /// The physical address at which that one put its first byte.
    pub written_at: u64,
    pub died: Option<Death>,
    living_bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Death {
    pub site: Site,
    /// What the instruction at `site` put in its place. `None` if the copy was only found to be gone by then.
    pub replacement: Option<u8>,
}

struct Byte {
    change: Change,
    /// The change that made the first of a line of copied pages, or else `change` again.
    origin: Change,
    copy: Option<usize>,
}

pub(super) struct LiveCopies<'a> {
    secrets: &'a Secrets,
    reach: u64,
    living: BTreeMap<Place, Byte>,
    copies: Vec<Copy>,
}

impl<'a> LiveCopies<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        let longest = secrets.iter().map(<[u8]>::len).max().unwrap_or(0);
        let reach = (2 * longest).clamp(*REACH.start(), *REACH.end()) as u64;
        Self { secrets, reach, living: BTreeMap::new(), copies: Vec::new() }
    }

    pub fn tainted_bytes(&self) -> u64 {
        self.living.len() as u64
    }

    pub fn apply(&mut self, change: Change) {
        let place = (change.site.processor, change.physical);
        if let Some(Byte { change: old, .. }) = self.living.get(&place) {
            if (old.value, old.tag) == (change.value, change.tag) {
                return;
            }
            self.end_byte(place, Death { site: change.site, replacement: change.written.then_some(change.value) });
        }
        if change.tag != 0 {
            let original = change.original.and_then(|physical| self.living.get(&(place.0, physical)));
            let origin = original.map_or(change, |byte| byte.origin);
            self.living.insert(place, Byte { change, origin, copy: None });
        }
    }

    /// Catches up with what no instruction did, given every tainted byte of a processor at `site` in ascending order.
    pub fn reconcile(&mut self, site: Site, tainted: &[Change]) {
        let places = self.living.range((site.processor, 0)..=(site.processor, u64::MAX)).map(|(place, _)| *place);
        let gone: Vec<_> =
            places.filter(|place| tainted.binary_search_by_key(&place.1, |it| it.physical).is_err()).collect();
        gone.into_iter().for_each(|place| self.end_byte(place, Death { site, replacement: None }));
        tainted.iter().for_each(|&change| self.apply(change));
    }

    /// Every copy, those that still live included.
    pub fn finish(mut self) -> Vec<Copy> {
        for place in self.living.keys().copied().collect::<Vec<_>>() {
            self.copy_of(place);
        }
        self.copies
    }

    fn end_byte(&mut self, place: Place, death: Death) {
        let index = self.copy_of(place);
        self.living.remove(&place);
        let copy = &mut self.copies[index];
        copy.living_bytes -= 1;
        if copy.living_bytes == 0 {
            copy.died = Some(death);
        }
    }

    /// The index of the copy that the living byte at `place` belongs to, which is settled now if need be.
    fn copy_of(&mut self, place: Place) -> usize {
        if let Some(index) = self.living[&place].copy {
            return index;
        }
        let (mut cluster, mut piece) = self.piece_around(place, |_| true);
        if piece.form == Form::Derived {
            // Nothing but their writer ties computed bytes to their neighbours.
            let pc = self.living[&place].change.site.pc;
            (cluster, piece) = self.piece_around(place, |change| change.site.pc == pc);
        }
        let index = self.copies.len();
        let mut changes = Vec::new();
        for at in piece.range.clone().filter(|&at| cluster.tags[at] != 0) {
            let byte =
                self.living.get_mut(&(place.0, cluster.address + at as u64)).expect("the cluster is of living bytes");
            byte.copy = Some(index);
            changes.push((byte.change, byte.origin));
        }
        let born = changes.iter().map(|(change, _)| change.site).min_by_key(|site| site.counts.instructions);
        let last = changes
            .iter()
            .filter(|(_, origin)| origin.written)
            .max_by_key(|(change, origin)| (change.site.counts.instructions, origin.site.counts.instructions));
        let (cluster, piece) = cluster.only(piece);
        let written_at = last.map_or(cluster.address, |(change, origin)| {
            origin.physical.wrapping_sub(change.physical - cluster.address)
        });
        self.copies.push(Copy {
            cluster,
            piece,
            born: born.expect("a piece has a tainted byte"),
            writer: last.map(|(_, origin)| origin.site),
            written_at,
            died: None,
            living_bytes: changes.len(),
        });
        index
    }

    /// The piece that holds `place`, among the unsettled bytes near it that `belongs` accepts.
    fn piece_around(&self, (processor, address): Place, belongs: impl Fn(&Change) -> bool) -> (Cluster, Piece) {
        let near = (processor, address.saturating_sub(self.reach))..=(processor, address + *REACH.end() as u64);
        let mut clusters = Clusters::default();
        for Byte { change, .. } in
            self.living.range(near).map(|(_, byte)| byte).filter(|it| it.copy.is_none() && belongs(&it.change))
        {
            if change.physical > address && !clusters.reaches(change.physical) {
                break;
            }
            clusters.add(change.physical, change.value, change.tag);
        }
        let cluster = clusters.finish().pop().expect("the byte itself is in the last cluster");
        let offset = (address - cluster.address) as usize;
        let piece = carve(&cluster, self.secrets).into_iter().find(|piece| piece.range.contains(&offset));
        (cluster, piece.expect("each tainted byte is in a piece"))
    }
}

#[cfg(test)]
mod tests {
    use sysemu_core::Counts;

    use super::*;

    fn write(live_copies: &mut LiveCopies<'_>, instructions: u64, physical: u64, bytes: &[u8], tag: u8) {
        let site = Site { processor: 0, counts: Counts { instructions, ..Counts::default() }, pc: 0 };
        for (physical, &value) in (physical..).zip(bytes) {
            live_copies.apply(Change { site, physical, value, tag, written: true, original: None });
        }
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
        let lives: Vec<_> = live_copies
            .finish()
            .iter()
            .map(|copy| {
                let died = copy.died.map(|death| death.site.counts.instructions);
                (copy.cluster.address, copy.piece.form, copy.born.counts.instructions, died)
            })
            .collect();
        assert_eq!(lives, [(0x100, Form::Verbatim, 10, Some(40)), (0x104, Form::Derived, 40, None)]);
    }
}
