//! What stays the same throughout a run of Linux.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use sysemu_core::PhysAddr;
use sysemu_symbols::{Binary, Btf, Kallsyms, OrcFormat, SymbolTable};

use crate::raw::{AddressSpace, KernelSpace, Types};
use crate::tainted_names::TaintedNames;

const IMAGE_ALIGNMENT: usize = 2 << 20;

/// Why a guest's memory cannot be explained.
#[derive(Debug, thiserror::Error)]
pub enum NotIntrospectable {
    #[error("the guest is not a 64-bit Linux with kallsyms")]
    NotLinux,
    #[error("the guest's kernel was built without {0}; the kernels of Debian 11 and later have it")]
    BuiltWithout(&'static str),
}

/// Tells files apart: an inode's address, number, size and count of cached pages.
pub(crate) type FileKey = [u64; 4];

/// A guest's kernel, and the programs seen in it so far. Threads may share it.
#[derive(Debug)]
pub struct Kernel {
    symbols: SymbolTable,
    types: Types,
    /// The virtual addresses of its code and variables.
    image: Range<u64>,
    /// What to add to a virtual address in the image to get the physical one.
    to_physical: u64,
    page_table: PhysAddr,
    pub(crate) orc_format: Option<OrcFormat>,
    binaries: Mutex<FxHashMap<FileKey, Option<Arc<Binary>>>>,
    tainted_names: TaintedNames,
}

impl Kernel {
    /// Finds the kernel in a guest's RAM, at any moment from its first instruction on.
    pub fn find(ram: &[u8]) -> Result<Self, NotIntrospectable> {
        let Kallsyms { symbols, offset, .. } =
            Kallsyms::find(ram).filter(|table| table.is_64_bit).ok_or(NotIntrospectable::NotLinux)?;
        let address = |name, option| symbols.address(name).ok_or(NotIntrospectable::BuiltWithout(option));
        let [text, banner, page_table] =
            ["_text", "linux_banner", "init_top_pgt"].map(|name| address(name, "CONFIG_KALLSYMS_ALL"));
        let (text, banner, page_table) = (text?, banner?, page_table?);

        let at =
            |address: u64, to_physical: u64| ram.get(address.wrapping_add(to_physical) as usize..).unwrap_or_default();
        let mut candidates = (0..offset).step_by(IMAGE_ALIGNMENT).rev().map(|start| (start as u64).wrapping_sub(text));
        let to_physical = candidates
            .find(|&shift| at(banner, shift).starts_with(b"Linux version "))
            .ok_or(NotIntrospectable::NotLinux)?;

        let btf = address("__start_BTF", "CONFIG_DEBUG_INFO_BTF")?;
        let btf = Btf::parse(at(btf, to_physical)).ok_or(NotIntrospectable::BuiltWithout("CONFIG_DEBUG_INFO_BTF"))?;
        let orc_format = OrcFormat::of(&btf).filter(|_| symbols.get("__start_orc_unwind").is_some());
        let page_table = PhysAddr(page_table.wrapping_add(to_physical));
        let image = text..symbols.address("_end").unwrap_or(text);
        Ok(Self {
            symbols,
            types: Types::new(btf),
            image,
            to_physical,
            page_table,
            orc_format,
            binaries: Mutex::default(),
            tainted_names: TaintedNames::default(),
        })
    }

    /// The kernel's functions and variables, at the addresses that it runs at.
    pub fn symbols(&self) -> &SymbolTable {
        &self.symbols
    }

    /// The names that the guest has made from tainted bytes, among those of files and processes read so far.
    pub fn tainted_names(&self) -> Vec<String> {
        self.tainted_names.list()
    }

    /// The virtual address of a physical one, if that lies in the kernel's image.
    pub(crate) fn image_address(&self, address: PhysAddr) -> Option<u64> {
        let address = address.0.wrapping_sub(self.to_physical);
        self.is_in_image(address).then_some(address)
    }

    pub(crate) fn is_in_image(&self, address: u64) -> bool {
        self.image.contains(&address)
    }

    pub(crate) fn space<'a>(&'a self, ram: &'a [u8]) -> KernelSpace<'a> {
        let memory = AddressSpace::new(ram, self.page_table);
        KernelSpace {
            symbols: &self.symbols,
            types: &self.types,
            memory,
            tags: &[],
            tainted_names: &self.tainted_names,
        }
    }

    /// The ELF file with this key. `read` is only called the first time.
    pub(crate) fn binary(&self, key: FileKey, read: impl FnOnce() -> Option<Vec<u8>>) -> Option<Arc<Binary>> {
        let mut binaries = self.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        binaries.entry(key).or_insert_with(|| Binary::parse(read()?).ok().map(Arc::new)).clone()
    }
}
