//! The functions through which programs get and free heap blocks.

use serde::{Deserialize, Serialize};
use sysemu_symbols::{SymbolKind, SymbolTable};

use super::subscription::HeapTracking;
use crate::abi::Cpu;

/// What an allocator's function does. A block that it takes is its first argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum HeapFunction {
    /// Returns a block whose size is this argument.
    Allocate(usize),
    /// `calloc`.
    AllocateArray,
    /// `posix_memalign`.
    AllocateInto,
    Free(BlockSize),
    /// The new size is this argument.
    Resize(BlockSize, usize),
}

/// How the size of a block is known when it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum BlockSize {
    /// From its allocation.
    Tracked,
    /// It is the second argument.
    Given,
    GlibcHeader,
}

/// The allocator's functions in one file.
pub(super) fn functions_in(table: &SymbolTable, tracking: HeapTracking) -> Vec<(u64, HeapFunction)> {
    use HeapFunction::{Allocate, AllocateArray, AllocateInto, Free, Resize};
    if tracking == HeapTracking::None {
        return Vec::new();
    }
    let is_glibc = ["gnu_get_libc_version", "_int_malloc"].into_iter().any(|name| table.get(name).is_some());
    let size = if is_glibc { BlockSize::GlibcHeader } else { BlockSize::Tracked };
    let mut names = vec![("free", Free(size)), ("realloc", Resize(size, 1))];
    if tracking == HeapTracking::Blocks || !is_glibc {
        names.extend(["malloc", "valloc", "pvalloc"].map(|name| (name, Allocate(0))));
        names.extend(["memalign", "aligned_alloc"].map(|name| (name, Allocate(1))));
        names.extend([("calloc", AllocateArray), ("posix_memalign", AllocateInto)]);
    }
    // C++'s operators call the functions above, unless an allocator of the program's own replaces them.
    if !is_glibc && table.get("free").is_some() {
        names.extend(["_Znwm", "_Znam", "_Znwj", "_Znaj"].map(|name| (name, Allocate(0))));
        names.extend(["_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm", "_ZdlPvj", "_ZdaPvj"].map(|name| (name, Free(size))));
    }
    let in_c = names.into_iter().flat_map(|(name, function)| table.all_named(name).map(move |it| (it, function)));
    // Rust's global allocator may be any, and these names end a mangled one.
    let in_rust = table.iter().filter_map(|symbol| match symbol.name.rsplit_once("__rust_")?.1 {
        "dealloc" => Some((symbol, Free(BlockSize::Given))),
        "realloc" => Some((symbol, Resize(BlockSize::Given, 3))),
        "alloc" | "alloc_zeroed" if tracking == HeapTracking::Blocks => Some((symbol, Allocate(0))),
        _ => None,
    });
    let functions = in_c.chain(in_rust).filter(|(symbol, _)| symbol.kind == SymbolKind::Function);
    functions.map(|(symbol, function)| (symbol.address, function)).collect()
}

/// How many bytes of the block at `start` its owner may use. The word before it holds its size and three flags.
pub(super) fn glibc_block_size(cpu: Cpu, start: u64) -> Option<u64> {
    const FLAGS: u64 = 7;
    const IS_MAPPED: u64 = 2;
    let word_bytes = cpu.convention().word_bytes();
    let header = cpu.read(start.checked_sub(word_bytes as u64)?, word_bytes)?;
    (header & !FLAGS).checked_sub(word_bytes as u64 * if header & IS_MAPPED == 0 { 1 } else { 2 })
}
