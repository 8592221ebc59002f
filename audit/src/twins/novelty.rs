//! Measures what a difference can tell, by how much of it a twin's memory cannot supply.
//!
//! The bytes are cut into the longest phrases that the twin holds anywhere, as an LZ77 compressor would cut them. A
//! message, or a block that merely lies elsewhere, is one phrase however long it is. A copy of the secret is many.

use std::collections::HashSet;
use std::sync::Arc;

use memchr::memmem::Finder;

use super::difference::Difference;
use crate::observe::snapshot::Snapshot;

/// Anything shorter is found by chance.
const MIN_PHRASE: usize = 6;

/// What a difference was cut into.
#[derive(Clone, Copy, Default)]
pub struct Novelty {
    pub phrases: usize,
    /// The differing bytes that are in no phrase.
    pub new_bytes: usize,
}

impl Novelty {
    pub fn total(self) -> usize {
        self.phrases + self.new_bytes
    }
}

/// Every page of a snapshot, once.
pub struct Dictionary<'a>(Vec<&'a [u8]>);

impl<'a> Dictionary<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let pages =
            snapshot.pages.values().filter_map(|page| page.bytes.as_ref()).chain(snapshot.mapped_files.values());
        let mut seen = HashSet::new();
        Self(pages.filter(|page| seen.insert(Arc::as_ptr(page))).map(|page| &page[..]).collect())
    }

    /// Cuts `difference` until it ends, or until the result is `enough`.
    pub fn measure(&self, difference: &Difference, enough: impl Fn(Novelty) -> bool) -> Novelty {
        let (mut novelty, mut at) = (Novelty::default(), 0);
        while let Some(skipped) =
            difference.differs[at..].iter().position(|&differs| differs).filter(|_| !enough(novelty))
        {
            at += skipped;
            match self.longest_prefix(&difference.bytes[at..]) {
                0 => (novelty.new_bytes, at) = (novelty.new_bytes + 1, at + 1),
                length => (novelty.phrases, at) = (novelty.phrases + 1, at + length),
            }
        }
        novelty
    }

    /// How many leading `bytes` are together in one page, or zero if they are too few for a phrase.
    fn longest_prefix(&self, bytes: &[u8]) -> usize {
        let Some(mut finder) = bytes.get(..MIN_PHRASE).map(Finder::new) else { return 0 };
        let mut longest = 0;
        for page in &self.0 {
            // A longer match cannot start before a shorter one, so one pass finds the longest.
            let mut from = 0;
            while let Some(found) = finder.find(&page[from..]) {
                from += found;
                longest = page[from..].iter().zip(bytes).take_while(|(a, b)| a == b).count();
                let Some(longer) = bytes.get(..=longest) else { return longest };
                finder = Finder::new(longer);
            }
        }
        longest
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::snapshot::Container;

    #[test]
    fn a_message_is_one_phrase_and_a_copy_is_many() {
        let dictionary =
            Dictionary(vec![b"Your password is weak. Your", b"Your password is strong.acorns badges cedars"]);
        let measure = |text: &str| {
            let (container, differs) = (Container::Process(1), vec![true; text.len()]);
            let novelty =
                dictionary.measure(&Difference { container, address: 0, bytes: text.into(), differs }, |_| false);
            (novelty.phrases, novelty.new_bytes)
        };
        assert_eq!(measure("Your password is strong."), (1, 0));
        assert_eq!(measure("cedarsacornscedarsbadges"), (4, 0));
        assert_eq!(measure("Xq7vbN9-"), (0, 8));
    }
}
