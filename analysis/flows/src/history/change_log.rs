//! Holds the changes of one interval until those before it have been read.

use sysemu_guest::Site;
use sysemu_replay::Recording;

use super::changes::{Change, ChangeSink};

/// An interval with more changes than fit is replayed again when its turn comes.
const MAX_BYTES: usize = 4 << 20;

enum Entry {
    /// Its bytes and then its tags are in the log's `data`, from `start` on.
    Change {
        physical: u64,
        start: usize,
        length: usize,
        written: bool,
        original: Option<u64>,
    },
    OnlyPages(Vec<usize>),
}

#[derive(Default)]
pub(super) struct ChangeLog {
    entries: Vec<(Site, Entry)>,
    data: Vec<u8>,
}

impl ChangeLog {
    /// Motes take turns, so their changes are not logged in the order of time.
    pub fn sort(&mut self, recording: &Recording) {
        self.entries.sort_by_cached_key(|(site, _)| site.time(recording));
    }

    pub fn play(&self, sink: &mut impl ChangeSink) {
        for &(site, ref entry) in &self.entries {
            match *entry {
                Entry::Change { physical, start, length, written, original } => {
                    let (bytes, tags) = self.data[start..][..2 * length].split_at(length);
                    sink.change(Change { site, physical, bytes, tags, written, original });
                }
                Entry::OnlyPages(ref pages) => sink.only_pages(site, pages),
            }
        }
    }
}

impl ChangeSink for ChangeLog {
    fn change(&mut self, Change { site, physical, bytes, tags, written, original }: Change<'_>) {
        let (start, length) = (self.data.len(), bytes.len());
        self.entries.push((site, Entry::Change { physical, start, length, written, original }));
        self.data.extend_from_slice(bytes);
        self.data.extend_from_slice(tags);
    }

    fn only_pages(&mut self, site: Site, pages: &[usize]) {
        self.entries.push((site, Entry::OnlyPages(pages.into())));
    }

    fn is_full(&self) -> bool {
        self.data.len() + size_of_val(&self.entries[..]) >= MAX_BYTES
    }
}
