//! The mappings of a process.

use std::ops::Range;

use serde::Serialize;

use crate::files::file_path;
use crate::guest::Vmi;
use crate::process::Process;
use crate::raw::{Object, PAGE_SIZE, maple_tree_entries};

const READABLE: u64 = 1;
const WRITABLE: u64 = 2;
const EXECUTABLE: u64 = 4;
const MAY_SHARE: u64 = 0x80;
const LOCKED: u64 = 0x2000;
const NOT_DUMPED: u64 = 0x400_0000;
/// The default of `vm.max_map_count`.
const MAX_MAPPINGS: usize = 65_530;

/// A line of `/proc/PID/maps`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// Such as `r-xp`.
    pub permissions: String,
    /// Where in its file it starts.
    pub offset: u64,
    pub path: Option<String>,
}

/// A `vm_area_struct`.
#[derive(Clone)]
pub(crate) struct Area<'a> {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub file: Option<Object<'a>>,
    flags: u64,
}

impl<'a> Area<'a> {
    fn read(area: Object<'a>) -> Option<Self> {
        let file = area.follow("vm_file");
        Some(Self {
            addresses: area.number("vm_start")?..area.number("vm_end")?,
            offset: if file.is_some() { area.number("vm_pgoff")?.wrapping_mul(PAGE_SIZE) } else { 0 },
            file,
            flags: area.number("vm_flags")?,
        })
    }

    pub fn is_guard(&self) -> bool {
        self.flags & (READABLE | WRITABLE | EXECUTABLE) == 0
    }

    pub fn is_locked(&self) -> bool {
        self.flags & LOCKED != 0
    }

    pub fn is_dumped(&self) -> bool {
        self.flags & NOT_DUMPED == 0
    }

    pub fn is_executable(&self) -> bool {
        self.flags & EXECUTABLE != 0
    }
}

impl<'a> Vmi<'a> {
    /// The mappings of a process, by address.
    pub fn mappings(&self, process: &Process) -> Vec<Mapping> {
        let letters = [(READABLE, 'r', '-'), (WRITABLE, 'w', '-'), (EXECUTABLE, 'x', '-'), (MAY_SHARE, 's', 'p')];
        let mapping = |Area { addresses, offset, file, flags }| {
            let permissions =
                letters.iter().map(|&(bit, set, clear)| if flags & bit != 0 { set } else { clear }).collect();
            Mapping { addresses, permissions, offset, path: file.and_then(file_path) }
        };
        self.areas(process).into_iter().map(mapping).collect()
    }

    pub(crate) fn areas(&self, process: &Process) -> Vec<Area<'a>> {
        let Some(descriptor) = self.memory_descriptor(process) else { return Vec::new() };
        if let Some(tree) = descriptor.field("mm_mt") {
            let area = |address| Area::read(self.space.object("vm_area_struct", address)?);
            return maple_tree_entries(tree).into_iter().filter_map(area).collect();
        }
        let list = std::iter::successors(descriptor.follow("mmap"), |area| area.follow("vm_next"));
        list.take(MAX_MAPPINGS).filter_map(Area::read).collect()
    }
}
