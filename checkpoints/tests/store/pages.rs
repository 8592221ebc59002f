use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use proptest::prelude::*;
use sysemu_checkpoints::{
    FrameReader, FrameWriter, Image, Kind, PAGE_BYTES, PageBatch, PageHistory, PageId, PageIndex, PageWriter,
    StoreError,
};

use crate::Scratch;

/// Each page is filled with one byte.
type Memory = BTreeMap<PageId, u8>;

const PAGES: u32 = 100;

fn id(number: u32) -> PageId {
    PageId { memory: number % 2, number: number / 2 }
}

fn commit(pages: &mut PageWriter, frames: &mut FrameWriter, writes: &Memory) -> Image {
    let ids: Vec<_> = writes.keys().copied().collect();
    let contents: BTreeMap<_, _> = writes.iter().map(|(&id, &byte)| (id, [byte; PAGE_BYTES])).collect();
    for ids in ids.chunks(PageBatch::CAPACITY) {
        pages.add(frames, &PageBatch::collect(ids, |id| &contents[&id])).unwrap();
    }
    pages.commit(frames).unwrap()
}

fn read(index: &PageIndex, reader: &FrameReader) -> Memory {
    let mut memory = Memory::new();
    let visited = index.read(reader, (0..PAGES).map(id), |id, page| {
        assert_eq!(*page, [page[0]; PAGE_BYTES]);
        memory.insert(id, page[0]);
        Ok::<_, StoreError>(())
    });
    visited.unwrap();
    memory
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(16))]

    #[test]
    fn every_image_reads_back(
        series in prop::collection::vec(prop::collection::btree_map((0..PAGES).prop_map(id), 0..3u8, 0..70), 1..20),
    ) {
        let (store, mut frames) = Scratch::create();
        let mut pages = PageWriter::new(PageIndex::default());
        let zeros: Memory = (0..PAGES).map(|number| (id(number), 0)).collect();
        let mut memory = zeros.clone();
        let images: Vec<_> = series.iter().map(|writes| {
            memory.extend(writes);
            (commit(&mut pages, &mut frames, writes), memory.clone())
        }).collect();

        let reader = Arc::new(store.open().unwrap());
        let mut trail = PageHistory::new([3, 50, 51].map(id));
        let (mut last_index, mut last_memory) = (PageIndex::default(), &zeros);
        for (image, memory) in images.iter().chain(images.iter().rev()) {
            let index = last_index.moved_to(&reader, image.table).unwrap();
            prop_assert_eq!(&read(&index, &reader), memory);
            trail.move_to(&reader, image.table).unwrap();
            for id in [3, 50, 51].map(id) {
                prop_assert_eq!(*trail.page(id), [memory[&id]; PAGE_BYTES]);
            }
            prop_assert_eq!(index.digest(), image.digest);
            prop_assert_eq!(index.digest() == last_index.digest(), memory == last_memory);
            let mut differences: Vec<_> = index.differences(&last_index).collect();
            differences.sort();
            let expected: Vec<_> = memory.keys().copied().filter(|id| memory[id] != last_memory[id]).collect();
            prop_assert_eq!(differences, expected);
            (last_index, last_memory) = (index, memory);
        }
    }
}

#[test]
fn zero_and_unchanged_pages_take_no_room() {
    let (_store, mut frames) = Scratch::create();
    let mut pages = PageWriter::new(PageIndex::default());
    let first = commit(&mut pages, &mut frames, &Memory::from([(id(1), 7)]));
    let size = frames.end();
    let second = commit(&mut pages, &mut frames, &Memory::from([(id(1), 7), (id(2), 0)]));
    assert_eq!((second, frames.end()), (first, size));
}

#[test]
fn a_late_image_needs_only_the_last_few_tables() {
    let (store, mut frames) = Scratch::create();
    let mut pages = PageWriter::new(PageIndex::default());
    let writes = |round: u32| Memory::from([(id(round % PAGES), (round / PAGES) as u8 + 1)]);
    let last = (0..5 * PAGES).map(|round| commit(&mut pages, &mut frames, &writes(round))).last().unwrap();

    let reader = store.open().unwrap();
    let tables: Vec<_> = reader.frames().map(Result::unwrap).filter(|frame| frame.kind == Kind::PAGE_TABLE).collect();
    let file = File::options().write(true).open(&store.path).unwrap();
    for table in &tables[..tables.len() - 4] {
        file.write_all_at(b"ruined", table.at.0).unwrap();
    }
    let index = PageIndex::load(&reader, last.table).unwrap();
    assert!(read(&index, &reader).values().all(|&byte| byte == 5));
}
