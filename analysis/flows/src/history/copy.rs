//! One copy in a history.

use sysemu_guest::Site;

use crate::forms::{Cluster, Piece};
use crate::report::Form;

/// Tainted bytes that existed together.
pub(super) struct TrackedCopy {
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
    pub living_bytes: usize,
    pub kind: Kind,
    /// How often it was made again in the same place, and the birth and death of the one that lasted longest.
    pub rewrites: Option<(u64, [Site; 2])>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Single,
    /// An instruction that has made very many made it, so it may be merged with earlier ones in its place.
    Frequent,
    /// Memory that such instructions keep computed data in. Its cluster has the last value of each byte.
    WorkingArea,
}

#[derive(Clone, Copy)]
pub(super) struct Death {
    pub site: Site,
    /// What the instruction at `site` put in its place. `None` if the copy was only found to be gone by then.
    pub replacement: Option<u8>,
}

impl TrackedCopy {
    /// A working area that begins at `address`, and has no bytes yet.
    pub fn working_area(site: Site, address: u64) -> Self {
        Self {
            cluster: Cluster { address, ..Cluster::default() },
            piece: Piece { range: 0..0, form: Form::Derived, stride: None, encoding: None, is_whole: false },
            born: site,
            writer: Some(site),
            written_at: address,
            died: None,
            living_bytes: 0,
            kind: Kind::WorkingArea,
            rewrites: None,
        }
    }

    /// Adds a byte to a working area.
    pub fn add(&mut self, address: u64, byte: u8, tag: u8) {
        let Cluster { address: first, bytes, tags } = &mut self.cluster;
        if address < *first {
            let gap = (*first - address) as usize;
            [&mut *bytes, &mut *tags].into_iter().for_each(|it| drop(it.splice(..0, std::iter::repeat_n(0, gap))));
            (*first, self.written_at) = (address, address);
        }
        let offset = (address - *first) as usize;
        if offset >= bytes.len() {
            bytes.resize(offset + 1, 0);
            tags.resize(offset + 1, 0);
        }
        (bytes[offset], tags[offset], self.piece.range.end) = (byte, tag, bytes.len());
        self.living_bytes += 1;
    }
}
