use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use proptest::prelude::*;
use sysemu_checkpoints::{
    FrameReader, FrameWriter, Image, Kind, PAGE_BYTES, Page, PageBatch, PageHistory, PageId, PageIndex, PageWriter,
    StoreError,
};

use crate::Scratch;

/// Each page is told by its first byte.
type Memory = BTreeMap<PageId, u8>;

const PAGES: u32 = 100;

fn id(number: u32) -> PageId {
    PageId { memory: number % 2, number: number / 2 }
}

/// Odd bytes give pages that differ in that byte alone, and so become deltas of one another.
fn content(byte: u8) -> Page {
    let mut page = if byte % 2 == 1 { std::array::from_fn(|at| (at * at / 7) as u8) } else { [byte; PAGE_BYTES] };
    page[0] = byte;
    page
}

fn batches(writes: &Memory, length: usize) -> Vec<PageBatch> {
    let ids: Vec<_> = writes.keys().copied().collect();
    let contents: BTreeMap<_, _> = writes.iter().map(|(&id, &byte)| (id, content(byte))).collect();
    ids.chunks(length).map(|ids| PageBatch::collect(ids, |id| &contents[&id])).collect()
}

fn commit(pages: &mut PageWriter, frames: &mut FrameWriter, writes: &Memory) -> Image {
    batches(writes, PageBatch::CAPACITY).iter().for_each(|batch| pages.add(frames, batch).unwrap());
    pages.commit(frames).unwrap()
}

fn commit_in_parallel(pages: &mut PageWriter, frames: &mut FrameWriter, writes: &Memory) -> Image {
    pages.add_in_parallel(frames, &batches(writes, 3)).unwrap();
    pages.commit(frames).unwrap()
}

fn read(index: &PageIndex, reader: &FrameReader) -> Memory {
    let mut pages = BTreeMap::new();
    let visited = index.read(reader, (0..PAGES).map(id), |id, part| {
        part.apply(pages.entry(id).or_insert([0xff; PAGE_BYTES]));
        Ok::<_, StoreError>(())
    });
    visited.unwrap();
    pages.values().for_each(|page| assert_eq!(*page, content(page[0])));
    pages.into_iter().map(|(id, page)| (id, page[0])).collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(16))]

    #[test]
    fn every_image_reads_back(
        series in prop::collection::vec(prop::collection::btree_map((0..PAGES).prop_map(id), 0..6u8, 0..70), 1..20),
        bases in 0..2 * PAGES as usize,
    ) {
        let (store, mut frames) = Scratch::create();
        let mut pages = PageWriter::new(PageIndex::default()).with_deltas(bases * PAGE_BYTES);
        let zeros: Memory = (0..PAGES).map(|number| (id(number), 0)).collect();
        let mut memory = zeros.clone();
        let ways = [commit, commit_in_parallel, commit_in_parallel].into_iter().cycle();
        let images: Vec<_> = series.iter().zip(ways).map(|(writes, commit)| {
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
                prop_assert_eq!(*trail.page(id), content(memory[&id]));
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
fn a_page_that_changes_a_little_takes_little_room() {
    let (_store, mut frames) = Scratch::create();
    let mut pages = PageWriter::new(PageIndex::default()).with_deltas(PAGE_BYTES);
    let [whole, delta] = [1, 3].map(|byte| {
        let start = frames.end();
        commit(&mut pages, &mut frames, &Memory::from([(id(1), byte)]));
        frames.end().0 - start.0
    });
    assert!(delta * 5 < whole, "{delta} bytes after {whole}");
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
