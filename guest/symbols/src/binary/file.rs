//! An ELF file, and the separate debug file that the host may have for it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use object::elf::PF_X;
use object::{Object, ObjectSegment, SegmentFlags};
use rustc_hash::FxHashMap;

use super::debug_info::{DebugInfo, SourceFrame, SourceLine};
use super::expression::FrameContext;
use super::locals::{self, LocalVariable};
use super::registers::FrameRegisters;
use super::types::{self, ValueKind};
use super::unwind::{FrameRule, UnwindTables, Unwound};
use super::variables::{self, RunningFrame, Variable};
use super::{atomics, relocations, stabs};
use crate::names::demangle;
use crate::table::{SymbolTable, elf_symbols};

/// Where distributions install debug files, by build ID.
const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";

/// A file is not ELF, or is damaged.
#[derive(Debug, thiserror::Error)]
#[error("not a usable ELF file: {0}")]
pub struct ElfError(#[from] object::Error);

/// An ELF file. All addresses are those that it is linked at.
pub struct Binary {
    file: Arc<[u8]>,
    addresses: Range<u64>,
    debug_file: OnceLock<Option<Arc<[u8]>>>,
    symbols: OnceLock<SymbolTable>,
    own_debug_info: OnceLock<Option<DebugInfo>>,
    separate_debug_info: OnceLock<Option<DebugInfo>>,
    stabs: OnceLock<Vec<SourceLine>>,
    unwind_tables: OnceLock<UnwindTables>,
    static_kinds: OnceLock<FxHashMap<u64, ValueKind>>,
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Binary").field("size", &self.file.len()).finish_non_exhaustive()
    }
}

impl Binary {
    /// Reads the headers only.
    pub fn parse(file: impl Into<Arc<[u8]>>) -> Result<Self, ElfError> {
        let file = file.into();
        let elf = object::File::parse(&*file)?;
        let start = elf.segments().next().map_or(0, |first| first.address().wrapping_sub(first.file_range().0));
        let end = elf.segments().map(|segment| segment.address().saturating_add(segment.size())).max().unwrap_or(start);
        Ok(Self {
            file,
            addresses: start..end,
            debug_file: OnceLock::new(),
            symbols: OnceLock::new(),
            own_debug_info: OnceLock::new(),
            separate_debug_info: OnceLock::new(),
            stabs: OnceLock::new(),
            unwind_tables: OnceLock::new(),
            static_kinds: OnceLock::new(),
        })
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.file
    }

    /// From where the first byte of the file belongs, to the end of its last variable. A loader that maps that byte
    /// elsewhere moves every address by the difference.
    pub fn addresses(&self) -> Range<u64> {
        self.addresses.clone()
    }

    /// Its functions and global variables.
    pub fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| {
            let files = [Some(&self.file), self.debug_file()];
            let parsed: Vec<_> =
                files.into_iter().flatten().filter_map(|file| object::File::parse(&**file).ok()).collect();
            parsed.iter().flat_map(elf_symbols).collect()
        })
    }

    /// The function that holds `address`, after those inlined into it there, innermost first. Empty if it has no name.
    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        let symbol = || self.symbols().containing(address).map(|symbol| demangle(symbol.name).into_owned());
        let mut frames = self.debug_info().map(|info| info.frames(address, symbol)).unwrap_or_default();
        if frames.is_empty() {
            let before = &self.stabs()[..self.stabs().partition_point(|row| row.addresses.start <= address)];
            let (file, line) = before
                .last()
                .filter(|row| row.addresses.contains(&address))
                .map(|row| (row.file.clone(), row.line))
                .unzip();
            return symbol().map(|function| SourceFrame { function, file, line }).into_iter().collect();
        }
        // DWARF knows a library's function by its internal name, such as `__GI_getpid`.
        if let Some(outermost) = frames.last_mut().filter(|frame| frame.function.starts_with('_')) {
            outermost.function = symbol().unwrap_or_else(|| outermost.function.clone());
        }
        frames
    }

    /// All the code that has source lines. A separate debug file is not consulted.
    pub fn lines(&self) -> Vec<SourceLine> {
        let mut lines = self.own_debug_info().map(DebugInfo::line_table).unwrap_or_default();
        lines.extend_from_slice(self.stabs());
        lines
    }

    /// The file, line and column of each of the [frames](Self::frames) at `address`, from the file's own DWARF.
    pub fn source_positions(&self, address: u64) -> Vec<Option<(String, u32, u32)>> {
        self.own_debug_info().map(|info| info.positions(address)).unwrap_or_default()
    }

    /// The addresses of the global variables, and parts of them, that are declared `_Atomic`.
    pub fn atomic_variables(&self) -> Vec<u64> {
        self.own_debug_info().map(|info| atomics::find(info.dwarf())).unwrap_or_default()
    }

    /// Whether its DWARF records that some part of it was compiled with an option that starts like this.
    pub fn was_compiled_with(&self, option: &str) -> bool {
        let has_option = |producer: String| producer.split(' ').any(|word| word.starts_with(option));
        self.own_debug_info().is_some_and(|info| info.producers().any(has_option))
    }

    /// Steps out of the x86-64 frame that executes `address`. `read` fetches a word of the stack.
    pub fn unwind(
        &self,
        address: u64,
        registers: &FrameRegisters,
        read: &dyn Fn(u64) -> Option<u64>,
    ) -> Option<Unwound> {
        self.unwind_tables().unwind(address, registers, read)
    }

    /// A quicker way out of the x86 frame that executes `address`, if it has one.
    pub fn frame_rule(&self, address: u64) -> Option<FrameRule> {
        self.unwind_tables().rule(address)
    }

    /// The variables in memory of the x86-64 frame that executes `address`, those in scope first.
    pub fn locals(
        &self,
        address: u64,
        registers: &FrameRegisters,
        read: &dyn Fn(u64) -> Option<u64>,
    ) -> Vec<LocalVariable> {
        let canonical_address = self.unwind(address, registers, read).map(|unwound| unwound.frame_address);
        let registers = if self.address_bytes() == 4 { registers.narrowed() } else { *registers };
        let frame = FrameContext { canonical_address, ..FrameContext::new(&registers, read) };
        let found =
            self.debug_info().and_then(|info| info.with_unit(address, |unit| locals::find(unit, address, frame)));
        found.unwrap_or_default()
    }

    /// The local variable or parameter called `name` that is in scope in `frame`.
    pub fn variable(&self, frame: RunningFrame, name: &str) -> Option<Variable> {
        let (info, address) = (self.debug_info()?, frame.address.wrapping_sub(frame.bias));
        let context = FrameContext { bias: Some(frame.bias), ..FrameContext::new(&frame.register, frame.read) };
        let context =
            FrameContext { canonical_address: self.unwind_tables().frame_address(address, context), ..context };
        let (variable, function) = info.with_unit(address, |unit| variables::find(unit, address, context, name))?;
        let body = function.and_then(|function| info.end_of_prologue(function).filter(|&body| address < body));
        Some(Variable { stored_at: body.map(|body| body.wrapping_add(frame.bias)), ..variable })
    }

    /// The kind of the global or static variable at `address`. A separate debug file is not consulted.
    pub fn kind_of_static(&self, address: u64) -> Option<ValueKind> {
        let find = || self.own_debug_info().map(|info| types::static_kinds(info.dwarf())).unwrap_or_default();
        self.static_kinds.get_or_init(find).get(&address).copied()
    }

    /// Where the loader stores the function that `resolver` picks, for this file's own calls.
    pub fn resolved_slots(&self, resolver: u64) -> Vec<u64> {
        object::File::parse(&*self.file).map(|elf| relocations::resolved_slots(&elf, resolver)).unwrap_or_default()
    }

    /// Whether this x86-64 file's calls through the word at `slot` are to the function `name`.
    pub fn calls_through(&self, slot: u64, name: &str) -> bool {
        let is_own = self.symbols().all_named(name).any(|it| self.resolved_slots(it.address).contains(&slot));
        is_own || object::File::parse(&*self.file).is_ok_and(|elf| relocations::import_at(&elf, slot) == Some(name))
    }

    pub fn has_section(&self, name: &str) -> bool {
        object::File::parse(&*self.file).is_ok_and(|elf| elf.section_by_name(name).is_some())
    }

    /// The bytes from `address` to the end of its segment, if that holds code.
    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        let is_code = |flags| matches!(flags, SegmentFlags::Elf { p_flags } if p_flags & PF_X != 0);
        let elf = object::File::parse(&*self.file).ok()?;
        let mut segments = elf.segments().filter(|segment| is_code(segment.flags()));
        segments.find_map(|it| {
            it.data().ok()?.get(address.checked_sub(it.address())? as usize..).filter(|it| !it.is_empty())
        })
    }

    /// The size of an address in the file's own tables.
    pub fn address_bytes(&self) -> u8 {
        if object::FileKind::parse(&*self.file) == Ok(object::FileKind::Elf32) { 4 } else { 8 }
    }

    fn unwind_tables(&self) -> &UnwindTables {
        self.unwind_tables.get_or_init(|| UnwindTables::index(&self.file, self.address_bytes()))
    }

    fn stabs(&self) -> &[SourceLine] {
        self.stabs.get_or_init(|| stabs::line_table(&self.file))
    }

    pub(super) fn own_debug_info(&self) -> Option<&DebugInfo> {
        self.own_debug_info.get_or_init(|| DebugInfo::load(&self.file)).as_ref()
    }

    fn debug_info(&self) -> Option<&DebugInfo> {
        self.own_debug_info()
            .or_else(|| self.separate_debug_info.get_or_init(|| DebugInfo::load(self.debug_file()?)).as_ref())
    }

    fn debug_file(&self) -> Option<&Arc<[u8]>> {
        let read = || {
            let (first, rest) = object::File::parse(&*self.file).ok()?.build_id().ok()??.split_first()?;
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            Some(std::fs::read(format!("{DEBUG_FILES}/{first:02x}/{rest}.debug")).ok()?.into())
        };
        self.debug_file.get_or_init(read).as_ref()
    }
}
