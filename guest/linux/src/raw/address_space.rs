//! Reads through four-level page tables, whatever their permissions, and without touching them.

use sysemu_core::{PAGE_BYTES, PhysAddr, VirtAddr};

pub const PAGE_SIZE: u64 = PAGE_BYTES as u64;

const PRESENT: u64 = 1 << 0;
const LARGE: u64 = 1 << 7;
/// Linux keeps a page that has `PROT_NONE` in an entry that is not present, with this bit and its address inverted.
const PROTECTED_NONE: u64 = 1 << 8;
const ADDRESS_BITS: u64 = 0x000f_ffff_ffff_f000;
const ROOT_SHIFT: u32 = 39;
const PAGE_SHIFT: u32 = 12;
const INDEX_BITS: u32 = 9;
const ENTRIES: u64 = 1 << INDEX_BITS;
/// How many table entries a whole walk may read for each page of RAM. Tables may be circular in a corrupt guest.
const WALK_BUDGET_PER_PAGE: u64 = 64;

/// Virtual memory, as one page table shows it.
#[derive(Clone, Copy)]
pub struct AddressSpace<'a> {
    ram: &'a [u8],
    root: PhysAddr,
}

/// What the last level of a walk holds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Leaf {
    Resident(PhysAddr),
    /// The raw entry of a page that is elsewhere, such as in swap.
    Absent(u64),
}

impl<'a> AddressSpace<'a> {
    /// `root` is the top-level table, as in `cr3`.
    pub(crate) fn new(ram: &'a [u8], root: PhysAddr) -> Self {
        Self { ram, root: PhysAddr(root.0 & ADDRESS_BITS) }
    }

    pub(crate) fn ram(&self) -> &'a [u8] {
        self.ram
    }

    /// Where `address` is in physical memory, if it is there.
    pub fn translate(&self, address: VirtAddr) -> Option<PhysAddr> {
        if let Leaf::Resident(physical) = self.leaf(address)? { Some(physical) } else { None }
    }

    /// What the tables say of `address`, if anything.
    pub(crate) fn leaf(&self, address: VirtAddr) -> Option<Leaf> {
        if (address.0 as i64) << 16 >> 16 != address.0 as i64 {
            return None;
        }
        let (mut table, mut shift) = (self.root.0, ROOT_SHIFT);
        loop {
            let entry = self.entry(table, (address.0 >> shift) % ENTRIES)?;
            let Some(next) = target(entry) else { return (entry != 0).then_some(Leaf::Absent(entry)) };
            table = next;
            if shift == PAGE_SHIFT || entry & LARGE != 0 {
                let inside = (1 << shift) - 1;
                return Some(Leaf::Resident(PhysAddr(table & !inside | address.0 & inside)));
            }
            shift -= INDEX_BITS;
        }
    }

    /// Fills `buffer`, or fails if any of it is not in RAM.
    pub fn read(&self, mut address: VirtAddr, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            let (piece, rest) = buffer.split_at_mut(buffer.len().min(address.left_in_page()));
            piece.copy_from_slice(self.ram.get(self.translate(address)?.0 as usize..)?.get(..piece.len())?);
            (address, buffer) = (address + piece.len() as u64, rest);
        }
        Some(())
    }

    /// The 64-bit word at `address`.
    pub fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(VirtAddr(address), &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    /// The C string at `address`, cut at `limit` bytes.
    pub fn text(&self, address: u64, limit: u64) -> String {
        let byte = |offset| self.ram.get(self.translate(VirtAddr(address) + offset)?.0 as usize).copied();
        String::from_utf8_lossy(&(0..limit).map_while(byte).take_while(|&byte| byte != 0).collect::<Vec<_>>()).into()
    }

    /// Shows `visit` each page of the lower half that has an entry.
    pub(crate) fn for_each_user_page(&self, visit: &mut dyn FnMut(VirtAddr, Leaf)) {
        let mut budget = self.ram.len() as u64 / PAGE_SIZE * WALK_BUDGET_PER_PAGE;
        self.walk(self.root.0, ROOT_SHIFT, 0, &mut budget, visit);
    }

    fn walk(
        &self,
        table: u64,
        shift: u32,
        base: u64,
        budget: &mut u64,
        visit: &mut dyn FnMut(VirtAddr, Leaf),
    ) -> Option<()> {
        *budget = budget.checked_sub(ENTRIES)?;
        for index in 0..if shift == ROOT_SHIFT { ENTRIES / 2 } else { ENTRIES } {
            let (entry, address) = (self.entry(table, index).unwrap_or(0), VirtAddr(base + (index << shift)));
            match target(entry) {
                None if entry != 0 && shift == PAGE_SHIFT => visit(address, Leaf::Absent(entry)),
                None => {}
                Some(frame) if shift == PAGE_SHIFT => visit(address, Leaf::Resident(PhysAddr(frame))),
                Some(frame) if entry & LARGE != 0 => {
                    *budget = budget.checked_sub(1 << (shift - PAGE_SHIFT))?;
                    for offset in (0..1 << shift).step_by(PAGE_BYTES) {
                        visit(address + offset, Leaf::Resident(PhysAddr(frame >> shift << shift) + offset));
                    }
                }
                Some(next) => self.walk(next, shift - INDEX_BITS, address.0, budget, visit)?,
            }
        }
        Some(())
    }

    fn entry(&self, table: u64, index: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.ram.get((table + 8 * index) as usize..)?.first_chunk()?))
    }
}

/// Up to eight bytes as a number.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn target(entry: u64) -> Option<u64> {
    if entry & PRESENT != 0 {
        Some(entry & ADDRESS_BITS)
    } else {
        (entry & PROTECTED_NONE != 0).then_some(!entry & ADDRESS_BITS)
    }
}
