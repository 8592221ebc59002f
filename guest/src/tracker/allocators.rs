//! The functions through which programs get and free heap blocks.

use serde::{Deserialize, Serialize};
use sysemu_symbols::{SymbolKind, SymbolTable};

use super::subscription::{Family, HeapTracking};
use crate::abi::Cpu;

/// What glibc calls as a thread ends, and around a fork.
const GLIBC_HOUSEKEEPING: [&str; 4] = [
    "__malloc_arena_thread_freeres",
    "__malloc_fork_lock_parent",
    "__malloc_fork_unlock_parent",
    "__malloc_fork_unlock_child",
];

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
    /// `malloc_usable_size`, after which all of that may be used.
    UsableSize,
    /// It only reads or tidies the allocator's own data.
    Inspect,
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
pub(super) fn functions_in(table: &SymbolTable, tracking: HeapTracking) -> Vec<(u64, HeapFunction, Family)> {
    use HeapFunction::{Allocate, AllocateArray, AllocateInto, Free, Inspect, Resize, UsableSize};
    if tracking == HeapTracking::None {
        return Vec::new();
    }
    let is_glibc = ["gnu_get_libc_version", "_int_malloc"].into_iter().any(|name| table.get(name).is_some());
    let is_checked = tracking == HeapTracking::Checked;
    let size = if is_glibc && !is_checked { BlockSize::GlibcHeader } else { BlockSize::Tracked };
    let mut names = vec![("free", Free(size)), ("realloc", Resize(size, 1))];
    if tracking >= HeapTracking::Blocks || !is_glibc {
        names.extend(["malloc", "valloc", "pvalloc"].map(|name| (name, Allocate(0))));
        names.extend(["memalign", "aligned_alloc"].map(|name| (name, Allocate(1))));
        names.extend([("calloc", AllocateArray), ("posix_memalign", AllocateInto)]);
    }
    if is_checked {
        names.extend(["malloc_trim", "mallinfo", "mallinfo2", "malloc_stats", "mallopt"].map(|name| (name, Inspect)));
        names.extend(GLIBC_HOUSEKEEPING.map(|name| (name, Inspect)));
        names.push(("malloc_usable_size", UsableSize));
    }
    let in_c =
        names.into_iter().flat_map(|(name, it)| table.all_named(name).map(move |symbol| (symbol, it, Family::Malloc)));
    // C++'s operators call the functions above, unless an allocator of the program's own replaces them.
    let has_operators = is_checked || !is_glibc && table.get("free").is_some();
    let in_cpp = table.iter().filter(|_| has_operators).filter_map(|symbol| {
        let (operator, parameters) = symbol.name.strip_prefix("_Z")?.split_at_checked(2)?;
        // Placement forms, and parts that a compiler has split off, have other parameters.
        let rest =
            ["RKSt9nothrow_t", "St11align_val_t"].iter().fold(parameters, |it, end| it.strip_suffix(end).unwrap_or(it));
        match (operator, rest) {
            ("nw", "m" | "j") => Some((symbol, Allocate(0), Family::New)),
            ("na", "m" | "j") => Some((symbol, Allocate(0), Family::NewArray)),
            ("dl", "Pv" | "Pvm" | "Pvj") => Some((symbol, Free(size), Family::New)),
            ("da", "Pv" | "Pvm" | "Pvj") => Some((symbol, Free(size), Family::NewArray)),
            _ => None,
        }
    });
    // Rust's global allocator may be any, and these names end a mangled one. Some of its calls may be inlined.
    let in_rust = table.iter().filter(|_| !is_checked).filter_map(|symbol| {
        let function = match symbol.name.rsplit_once("__rust_")?.1 {
            "dealloc" => Free(BlockSize::Given),
            "realloc" => Resize(BlockSize::Given, 3),
            "alloc" | "alloc_zeroed" if tracking == HeapTracking::Blocks => Allocate(0),
            _ => return None,
        };
        Some((symbol, function, Family::Malloc))
    });
    let functions = in_c.chain(in_cpp).chain(in_rust).filter(|(symbol, ..)| symbol.kind == SymbolKind::Function);
    functions.map(|(symbol, function, family)| (symbol.address, function, family)).collect()
}

/// Where `std::get_new_handler` is. `operator new` calls it when it has no memory, and then runs the program's code or throws.
pub(super) fn failure_hooks_in(table: &SymbolTable, tracking: HeapTracking) -> Vec<u64> {
    let all = table.all_named("_ZSt15get_new_handlerv").filter(|_| tracking >= HeapTracking::Blocks);
    all.map(|symbol| symbol.address).collect()
}

/// How many bytes of the block at `start` its owner may use. The word before it holds its size and three flags.
pub(super) fn glibc_block_size(cpu: Cpu, start: u64) -> Option<u64> {
    const FLAGS: u64 = 7;
    const IS_MAPPED: u64 = 2;
    let word_bytes = cpu.convention().word_bytes();
    let header = cpu.read(start.checked_sub(word_bytes as u64)?, word_bytes)?;
    (header & !FLAGS).checked_sub(word_bytes as u64 * if header & IS_MAPPED == 0 { 1 } else { 2 })
}
