//! Finds things by name, and keeps no copy of the names.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Holds a number for each name. Its owner says which name a number has.
#[derive(Clone, Debug, Default)]
pub(crate) struct NameIndex(HashTable<u32>);

impl NameIndex {
    /// Of several `numbers` with one name, the first counts.
    pub fn new<'a>(numbers: impl ExactSizeIterator<Item = u32>, name_of: impl Fn(u32) -> &'a [u8]) -> Self {
        let mut table = HashTable::with_capacity(numbers.len());
        for number in numbers {
            let name = name_of(number);
            table.entry(hash(name), |&other| name_of(other) == name, |&other| hash(name_of(other))).or_insert(number);
        }
        Self(table)
    }

    pub fn find<'a>(&self, name: &str, name_of: impl Fn(u32) -> &'a [u8]) -> Option<u32> {
        self.0.find(hash(name.as_bytes()), |&number| name_of(number) == name.as_bytes()).copied()
    }
}

fn hash(name: &[u8]) -> u64 {
    FxBuildHasher.hash_one(name)
}
