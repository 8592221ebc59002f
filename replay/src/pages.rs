//! Moving pages between a machine and a store.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sysemu_checkpoints::{
    Digest, FrameReader, Offset, Page, PageBatch, PageId, PageIndex, PagePart, RamCopy, StoreError, ZERO_PAGE,
};
use sysemu_core::{Machine, Memory, PhysAddr};

/// The two things that each page of a machine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layer {
    Values,
    Tags,
}

impl Layer {
    /// The pages that may have changed since the last call.
    pub fn take_dirty(self, machine: &mut dyn Machine) -> Vec<PageId> {
        let take = if self == Self::Values { Memory::take_dirty } else { Memory::take_dirty_tags };
        (0..).zip(machine.memories_mut()).flat_map(|(index, memory)| page_ids(index, take(memory))).collect()
    }

    /// The content of a page, if the machine has it.
    pub fn page<'a>(self, memories: &[&'a Memory], id: PageId) -> Option<&'a Page> {
        let memory = memories.get(id.memory as usize)?;
        let layer = if self == Self::Values { memory.bytes() } else { memory.tags() };
        layer.as_chunks().0.get(id.number as usize)
    }

    /// Copies of `ids`, each batch made when it is asked for.
    pub fn batches<'a>(self, machine: &'a dyn Machine, ids: &'a [PageId]) -> impl Iterator<Item = PageBatch> + 'a {
        let memories = machine.memories();
        let content = move |id| self.page(&memories, id).unwrap_or(&ZERO_PAGE);
        ids.chunks(PageBatch::CAPACITY).map(move |ids| PageBatch::collect(ids, &content))
    }

    fn write(self, memory: &mut Memory, id: PageId, part: PagePart<'_>) -> Option<()> {
        let address = PhysAddr::of_page(id.number as usize);
        let write = if self == Self::Values { Memory::write_values } else { Memory::write_tags };
        if let PagePart::Whole(page) = part {
            return write(memory, address, page);
        }
        let read = if self == Self::Values { Memory::read } else { Memory::read_tags };
        let mut page = *read(memory, address, size_of::<Page>())?.as_array()?;
        part.apply(&mut page);
        write(memory, address, &page)
    }
}

/// Every page that holds a tag.
pub(crate) fn tagged_pages(machine: &dyn Machine) -> Vec<PageId> {
    (0..).zip(machine.memories()).flat_map(|(index, memory)| page_ids(index, memory.tagged_pages())).collect()
}

/// The pages whose bytes are marked dirty. The marks stay.
pub(crate) fn dirty_pages(machine: &dyn Machine) -> impl Iterator<Item = PageId> {
    (0..).zip(machine.memories()).flat_map(|(index, memory)| page_ids(index, memory.dirty_pages().iter().copied()))
}

/// For each of `ids`, whether anything but an instruction has written a tag to it since it was last asked.
pub(crate) fn take_deposits(machine: &mut dyn Machine, ids: &[PageId]) -> Vec<bool> {
    let mut memories = machine.memories_mut();
    ids.iter().map(|id| memories[id.memory as usize].take_deposit(id.number as usize)).collect()
}

pub(crate) fn page_id(memory: usize, address: PhysAddr) -> PageId {
    PageId { memory: memory as u32, number: address.page_number() as u32 }
}

fn page_ids(memory: u32, numbers: impl IntoIterator<Item = usize>) -> impl Iterator<Item = PageId> {
    numbers.into_iter().map(move |number| PageId { memory, number: number as u32 })
}

/// An image in a file.
pub(crate) struct StoredImage {
    pub reader: Arc<FrameReader>,
    pub index: PageIndex,
}

/// One layer of a machine at some moment: an image in a file, or else zeros, under pages that are held in memory.
/// Clones share the pages.
#[derive(Clone, Default)]
pub(crate) struct Pages {
    pub base: Option<Arc<StoredImage>>,
    overlay: FxHashMap<PageId, Arc<Page>>,
}

impl Pages {
    /// The image whose table is at `table`. What `self` has read of the same file is not read again.
    pub fn stored(&self, reader: &Arc<FrameReader>, table: Offset) -> Result<Self, StoreError> {
        let index = match self.base.as_ref().filter(|base| Arc::ptr_eq(&base.reader, reader)) {
            Some(base) => base.index.moved_to(reader, table)?,
            None => PageIndex::load(reader, table)?,
        };
        let base = Some(Arc::new(StoredImage { reader: Arc::clone(reader), index }));
        Ok(Self { base, overlay: FxHashMap::default() })
    }

    /// A copy of the index of the image in the file.
    pub fn index(&self) -> PageIndex {
        self.base.as_ref().map(|base| base.index.clone()).unwrap_or_default()
    }
}

/// Knows what one layer of a machine holds, but for its dirty pages, and so can change it by writing only the
/// difference.
pub(crate) struct LayerTracker {
    layer: Layer,
    pub pages: Pages,
    /// Pages that may differ from `pages`, though the machine no longer marks them dirty.
    stale: FxHashSet<PageId>,
}

impl LayerTracker {
    /// For a machine whose dirty marks have never been taken.
    pub fn new(layer: Layer) -> Self {
        Self { layer, pages: Pages::default(), stale: FxHashSet::default() }
    }

    /// The pages that may have changed since the last [`load`](Self::load) or [`capture`](Self::capture).
    pub fn changed(&mut self, machine: &mut dyn Machine) -> &FxHashSet<PageId> {
        self.stale.extend(self.layer.take_dirty(machine));
        &self.stale
    }

    /// Takes the machine's dirty marks, for a caller that stores those pages.
    pub fn take_dirty(&mut self, machine: &mut dyn Machine) -> Vec<PageId> {
        let dirty = self.layer.take_dirty(machine);
        self.stale.extend(&dirty);
        dirty
    }

    /// What the layer holds now.
    pub fn capture(&mut self, machine: &mut dyn Machine) -> Pages {
        self.changed(machine);
        let memories = machine.memories();
        let copies = self.stale.drain().filter_map(|id| Some((id, Arc::new(*self.layer.page(&memories, id)?))));
        self.pages.overlay.extend(copies);
        self.pages.clone()
    }

    /// Whether it has yet to load anything from a file.
    pub fn is_new(&self) -> bool {
        self.pages.base.is_none()
    }

    /// Makes the layer hold `target`, as far as it can through `copy`. After a failure, a later call still does so.
    pub fn load(&mut self, machine: &mut dyn Machine, target: Pages, copy: Option<&RamCopy>) -> Result<(), StoreError> {
        self.changed(machine);
        let (old, new) = (&self.pages.overlay, &target.overlay);
        let same = |id: &&PageId| old.get(id).zip(new.get(id)).is_some_and(|(old, new)| Arc::ptr_eq(old, new));
        self.stale.extend(old.keys().chain(new.keys()).filter(|id| !same(id)));
        let (zeros, bases) = (PageIndex::default(), [self.pages.base.clone(), target.base.clone()]);
        let [from, to] = bases.each_ref().map(|base| base.as_ref().map_or(&zeros, |base| &base.index));
        if !std::ptr::eq(from, to) {
            self.stale.extend(from.differences(to));
        }

        let (layer, mut memories) = (self.layer, machine.memories_mut());
        let is_first = self.is_new();
        if let Some((copy, memory)) = copy.zip(memories.first_mut()) {
            self.map(copy, memory, |id| (!new.contains_key(&id)).then(|| to.digest_of(id)));
        }
        for (index, memory) in (0..).zip(&mut memories).filter(|_| is_first && layer == Layer::Values) {
            memory.expect_load(self.stale.iter().filter(|id| id.memory == index).map(|id| id.number as usize));
        }
        let mut write = |id: PageId, part: PagePart<'_>| layer.write(memories.get_mut(id.memory as usize)?, id, part);
        let mut stored = Vec::new();
        for &id in &self.stale {
            match (new.get(&id), &target.base) {
                (Some(page), _) => _ = write(id, PagePart::Whole(page)),
                (None, None) => _ = write(id, PagePart::Whole(&ZERO_PAGE)),
                (None, Some(_)) => stored.push(id),
            }
        }
        if let Some(StoredImage { reader, index }) = target.base.as_deref() {
            let outside = || reader.damaged(index.table().unwrap_or_default(), "a page lies outside the machine");
            index.read(reader, stored, |id, part| write(id, part).ok_or_else(outside))?;
        }
        let written = layer.take_dirty(machine);
        if layer == Layer::Tags {
            // What was loaded is no news.
            take_deposits(machine, &written);
        }
        (self.pages, self.stale) = (target, FxHashSet::default());
        Ok(())
    }

    /// Maps `copy`. Its pages are then stale unless they have the hashes that are `wanted`.
    fn map(&mut self, copy: &RamCopy, memory: &mut Memory, wanted: impl Fn(PageId) -> Option<Digest>) {
        let page_count = memory.page_count();
        for row in copy.rows().take_while(|row| row.pages.end <= page_count) {
            let is_mapped = memory.map_file(row.pages.clone(), copy.file(), row.offset).is_ok();
            for (id, &digest) in page_ids(0, row.pages).zip(row.digests) {
                match is_mapped && wanted(id) == Some(digest) {
                    true => self.stale.remove(&id),
                    false => self.stale.insert(id),
                };
            }
        }
    }
}
