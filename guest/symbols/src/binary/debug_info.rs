//! DWARF's sections and source lines, and the walks over its entries that the other modules share.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gimli::{AttributeValue, Dwarf, EndianArcSlice, LittleEndian, Operation, Reader as _, UnitOffset, UnitRef};
use object::{CompressionFormat, Object, ObjectSection};

use crate::names::demangle;

pub type Reader = EndianArcSlice<LittleEndian>;
pub type Unit<'a> = UnitRef<'a, Reader>;

const MAX_SECTION_SIZE: u64 = 2 << 30;
/// Bounds a chain of references, which may be circular in a damaged file.
pub const MAX_REFERENCES: usize = 16;

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// Demangled.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// A range of code that one line of source gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub addresses: Range<u64>,
    pub file: String,
    pub line: u32,
}

/// The contents of a section, and its address.
pub fn section(file: &Arc<[u8]>, elf: &object::File, name: &str) -> Option<(Reader, u64)> {
    let section = elf.section_by_name(name)?;
    let packed = section.compressed_file_range().ok().filter(|range| range.uncompressed_size <= MAX_SECTION_SIZE)?;
    let reader = if packed.format == CompressionFormat::None {
        let mut reader = Reader::new(file.clone(), LittleEndian);
        reader.skip(packed.offset as usize).and_then(|()| reader.split(packed.compressed_size as usize)).ok()?
    } else {
        Reader::new(section.uncompressed_data().ok()?.into(), LittleEndian)
    };
    Some((reader, section.address()))
}

pub struct DebugInfo {
    dwarf: Arc<Dwarf<Reader>>,
    /// It caches what it has parsed.
    lines: Mutex<addr2line::Context<Reader>>,
}

impl DebugInfo {
    pub fn load(file: &Arc<[u8]>) -> Option<Self> {
        let elf = object::File::parse(&**file).ok().filter(|elf| elf.has_debug_symbols())?;
        let empty = || Reader::new(Arc::default(), LittleEndian);
        let load = |id: gimli::SectionId| section(file, &elf, id.name()).map_or_else(empty, |(reader, _)| reader);
        let dwarf = Arc::new(Dwarf::load(|id| gimli::Result::Ok(load(id))).ok()?);
        Some(Self { lines: Mutex::new(addr2line::Context::from_arc_dwarf(dwarf.clone()).ok()?), dwarf })
    }

    pub fn dwarf(&self) -> &Dwarf<Reader> {
        &self.dwarf
    }

    /// `symbol` names code that has lines but no function, such as assembly.
    pub fn frames(&self, address: u64, symbol: impl Fn() -> Option<String>) -> Vec<SourceFrame> {
        let lines = self.lines();
        let Ok(mut found) = lines.find_frames(address).skip_all_loads() else { return Vec::new() };
        let frames = std::iter::from_fn(|| found.next().ok()?).filter_map(|frame| {
            let name = frame.function.and_then(|name| Some(demangle(&name.raw_name().ok()?).into_owned()));
            let (file, line) = frame.location.map_or((None, None), |place| (place.file.map(String::from), place.line));
            Some(SourceFrame { function: name.or_else(&symbol)?, file, line })
        });
        frames.collect()
    }

    /// The compiler of each unit, with its options.
    pub fn producers(&self) -> impl Iterator<Item = String> {
        let mut headers = self.dwarf.units();
        std::iter::from_fn(move || headers.next().ok()?).filter_map(|header| {
            let unit = self.dwarf.unit(header).ok()?;
            let root = unit.entries().next_dfs().ok()??.1.offset();
            inherited_text(unit.unit_ref(&self.dwarf), root, gimli::DW_AT_producer)
        })
    }

    pub fn line_table(&self) -> Vec<SourceLine> {
        let lines = self.lines();
        let rows = lines.find_location_range(0, u64::MAX).into_iter().flatten();
        rows.filter_map(|(start, length, place)| {
            Some(SourceLine {
                addresses: start..start.saturating_add(length),
                file: place.file?.into(),
                line: place.line?,
            })
        })
        .collect()
    }

    /// Where the second row of a function's line table starts, which is where debuggers take its body to begin.
    pub fn end_of_prologue(&self, function: Range<u64>) -> Option<u64> {
        let lines = self.lines();
        let mut starts = lines.find_location_range(function.start, function.end).ok()?.map(|(start, ..)| start);
        starts.find(|&start| start > function.start && start < function.end)
    }

    pub fn positions(&self, address: u64) -> Vec<Option<(String, u32, u32)>> {
        let lines = self.lines();
        let Ok(mut found) = lines.find_frames(address).skip_all_loads() else { return Vec::new() };
        let position = |place: addr2line::Location| Some((place.file?.into(), place.line?, place.column?));
        std::iter::from_fn(|| found.next().ok()?).map(|frame| frame.location.and_then(position)).collect()
    }

    pub fn with_unit<T>(&self, address: u64, visit: impl FnOnce(Unit) -> Option<T>) -> Option<T> {
        visit(self.lines().find_dwarf_and_unit(address).skip_all_loads()?)
    }

    fn lines(&self) -> MutexGuard<'_, addr2line::Context<Reader>> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An attribute of an entry, or of the declaration or abstract instance that it stands for.
pub fn inherited(unit: Unit, mut offset: UnitOffset, attribute: gimli::DwAt) -> Option<AttributeValue<Reader>> {
    for _ in 0..MAX_REFERENCES {
        let entry = unit.entry(offset).ok()?;
        let value = |attribute| entry.attr_value(attribute).ok().flatten();
        if let Some(found) = value(attribute) {
            return Some(found);
        }
        let origin = value(gimli::DW_AT_abstract_origin).or_else(|| value(gimli::DW_AT_specification))?;
        let AttributeValue::UnitRef(origin) = origin else { return None };
        offset = origin;
    }
    None
}

pub fn inherited_text(unit: Unit, offset: UnitOffset, attribute: gimli::DwAt) -> Option<String> {
    Some(unit.attr_string(inherited(unit, offset, attribute)?).ok()?.to_string_lossy().ok()?.into_owned())
}

/// A function's name for the linker, or else its plain name.
pub fn function_name(unit: Unit, offset: UnitOffset) -> Option<String> {
    inherited_text(unit, offset, gimli::DW_AT_linkage_name).or_else(|| inherited_text(unit, offset, gimli::DW_AT_name))
}

/// The addresses of an entry's code.
pub fn ranges(unit: Unit, entry: &gimli::DebuggingInformationEntry<Reader>) -> Vec<Range<u64>> {
    let Ok(mut list) = unit.die_ranges(entry) else { return Vec::new() };
    std::iter::from_fn(|| list.next().ok()?)
        .map(|range| range.begin..range.end)
        .filter(|range| !range.is_empty())
        .collect()
}

/// Calls `visit` with each variable that has a fixed address, and with that address.
pub fn for_each_static(dwarf: &Dwarf<Reader>, mut visit: impl FnMut(Unit, UnitOffset, u64)) {
    let mut headers = dwarf.units();
    for unit in std::iter::from_fn(|| headers.next().ok()?).filter_map(|header| dwarf.unit(header).ok()) {
        let (unit, mut entries) = (unit.unit_ref(dwarf), unit.entries());
        while let Ok(Some((_, entry))) = entries.next_dfs() {
            if let Some(mut place) =
                entry.attr_value(gimli::DW_AT_location).ok().flatten().and_then(|it| it.exprloc_value())
                && let Ok(Operation::Address { address }) = Operation::parse(&mut place.0, unit.encoding())
                && place.0.is_empty()
            {
                visit(unit, entry.offset(), address);
            }
        }
    }
}
