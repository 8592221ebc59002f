//! `struct page`, of which there is one for each page of RAM.

use sysemu_core::PhysAddr;

use super::address_space::PAGE_SIZE;
use super::object::{KernelSpace, Object};

/// Where the array is in a kernel that cannot move it.
const FIXED_VMEMMAP: u64 = 0xffff_ea00_0000_0000;
const ANONYMOUS_MAPPING: u64 = 1;
const MAPPING_FLAGS: u64 = 3;

/// The array of all pages.
#[derive(Clone, Copy)]
pub struct Pages<'a> {
    first: Object<'a>,
    stride: u64,
}

impl<'a> Pages<'a> {
    pub fn new(space: KernelSpace<'a>) -> Option<Self> {
        let first = space.object("page", space.global_word("vmemmap_base").unwrap_or(FIXED_VMEMMAP))?;
        Some(Self { first, stride: first.size().filter(|&size| size != 0)? })
    }

    pub fn at(self, address: PhysAddr) -> Option<Page<'a>> {
        let is_ram = address.0 < self.first.space.memory.ram().len() as u64;
        is_ram.then_some(Page { object: self.first.neighbour(address.0 / PAGE_SIZE)?, address: address.page_start() })
    }

    /// The page that a pointer to, or into, a `struct page` stands for.
    pub fn by_pointer(self, pointer: u64) -> Option<Page<'a>> {
        self.at(PhysAddr((pointer.checked_sub(self.first.address)? / self.stride).checked_mul(PAGE_SIZE)?))
    }

    /// The first page of the compound page that `page` belongs to, which describes all of it.
    pub fn head(self, page: Page<'a>) -> Page<'a> {
        let link = page.object.number("compound_head").or_else(|| page.object.number("compound_info"));
        // Since Linux 7.1 it may be a mask for the page's own address, in place of a pointer.
        let follow = |link: u64| self.by_pointer(link - 1).or_else(|| self.by_pointer(page.object.address & link));
        link.filter(|link| link & 1 != 0).and_then(follow).filter(|head| head.address <= page.address).unwrap_or(page)
    }
}

#[derive(Clone, Copy)]
pub struct Page<'a> {
    pub object: Object<'a>,
    pub address: PhysAddr,
}

impl<'a> Page<'a> {
    /// `flag` is an enumerator such as `PG_reserved`.
    pub fn has_flag(self, flag: &str) -> bool {
        let is_set =
            || Some(self.object.number("flags")?.checked_shr(self.object.space.types.btf.constant(flag)?)? & 1 != 0);
        is_set().unwrap_or(false)
    }

    pub fn is_slab(self) -> bool {
        // Since Linux 6.12 it is a type, no longer a flag.
        match self.object.space.types.btf.constant("PGTY_slab") {
            Some(slab) => self.object.number("page_type").is_some_and(|kind| kind >> 24 == slab.into()),
            None => self.has_flag("PG_slab"),
        }
    }

    pub fn is_referenced(self) -> bool {
        self.object.number("_refcount") != Some(0)
    }

    pub fn is_mapped(self) -> bool {
        self.object.number("_mapcount").is_some_and(|count| count as i32 >= 0)
    }

    pub fn is_anonymous(self) -> bool {
        self.object.number("mapping").is_some_and(|mapping| mapping & ANONYMOUS_MAPPING != 0)
    }

    /// The inode whose contents this page caches.
    pub fn inode(self) -> Option<Object<'a>> {
        let mapping = self.object.number("mapping").filter(|mapping| mapping & MAPPING_FLAGS == 0)?;
        let inode = self.object.space.object("address_space", mapping)?.follow("host")?;
        // Other users of a page keep other things in that field.
        (inode.number("i_mapping")? == mapping).then_some(inode)
    }

    /// Which page of its file this is.
    pub fn index(self) -> Option<u64> {
        self.object.number("index").or_else(|| self.object.number("__folio_index"))
    }
}
