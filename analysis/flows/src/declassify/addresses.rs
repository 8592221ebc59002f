//! A set of physical addresses.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sysemu_core::{PAGE_BYTES, PhysAddr};

/// A bitmap for each page.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Addresses(BTreeMap<usize, Vec<u8>>);

impl Addresses {
    /// Returns whether the address is new.
    pub fn insert(&mut self, address: PhysAddr) -> bool {
        let bits = self.0.entry(address.page_number()).or_insert_with(|| vec![0; PAGE_BYTES / 8]);
        let bit = 1 << (address.page_offset() % 8);
        bits.get_mut(address.page_offset() / 8).is_some_and(|byte| std::mem::replace(byte, *byte | bit) & bit == 0)
    }

    pub fn remove(&mut self, address: PhysAddr) {
        if let Some(byte) =
            self.0.get_mut(&address.page_number()).and_then(|bits| bits.get_mut(address.page_offset() / 8))
        {
            *byte &= !(1 << (address.page_offset() % 8));
        }
    }

    pub fn contains(&self, address: PhysAddr) -> bool {
        let byte = self.0.get(&address.page_number()).and_then(|bits| bits.get(address.page_offset() / 8));
        byte.is_some_and(|byte| byte >> (address.page_offset() % 8) & 1 == 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = PhysAddr> {
        self.0.iter().flat_map(|(&page, bits)| {
            let offsets = (0..).zip(bits).filter(|(_, byte)| **byte != 0).flat_map(|(index, byte)| {
                (0..8).filter(move |bit| byte >> bit & 1 == 1).map(move |bit| index * 8 + bit)
            });
            offsets.map(move |offset| PhysAddr::of_page(page) + offset)
        })
    }
}
