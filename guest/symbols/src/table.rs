//! Symbols by address and by name.

use std::ops::Range;
use std::sync::OnceLock;

use object::{Object, ObjectSection, ObjectSymbol};

use crate::name_index::NameIndex;
use crate::names::is_named;

/// How many symbols before an address may turn out to lie inside the one that contains it.
const MAX_NESTED: usize = 16;

/// What a symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    /// A function that picks the real one when the program is loaded, as glibc's `memcpy` does.
    Resolver,
    Variable,
}

/// A named range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// As the linker knows it; see [`demangle`](crate::demangle).
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
}

impl Symbol<'_> {
    /// The addresses that it covers.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

#[derive(Clone, Debug)]
struct Entry {
    name: Range<u32>,
    address: u64,
    size: u64,
    kind: SymbolKind,
}

/// The symbols of a kernel, a program or a firmware.
#[derive(Clone, Debug, Default)]
pub struct SymbolTable {
    names: String,
    /// By address, once [`Self::finish`] has run.
    entries: Vec<Entry>,
    by_name: OnceLock<NameIndex>,
}

impl<'a> FromIterator<Symbol<'a>> for SymbolTable {
    /// A symbol without a size reaches to the next one, unless it is only a label inside another.
    fn from_iter<T: IntoIterator<Item = Symbol<'a>>>(symbols: T) -> Self {
        let mut table = Self::default();
        symbols.into_iter().for_each(|symbol| table.push(symbol));
        table.finish()
    }
}

impl SymbolTable {
    pub(crate) fn with_capacity(symbols: usize, name_bytes: usize) -> Self {
        Self { names: String::with_capacity(name_bytes), entries: Vec::with_capacity(symbols), ..Self::default() }
    }

    pub(crate) fn push(&mut self, Symbol { name, address, size, kind }: Symbol) {
        let start = self.names.len() as u32;
        self.names.push_str(name);
        self.entries.push(Entry { name: start..self.names.len() as u32, address, size, kind });
    }

    pub(crate) fn finish(mut self) -> Self {
        self.entries.sort_by_key(|entry| entry.address);
        let mut covered_to = 0;
        let mut groups = self.entries.chunk_by_mut(|a, b| a.address == b.address).peekable();
        while let Some(aliases) = groups.next() {
            let address = aliases[0].address;
            covered_to = aliases.iter().map(|entry| address.saturating_add(entry.size)).fold(covered_to, u64::max);
            let next = groups.peek().map(|next| next[0].address).filter(|&next| next > covered_to);
            for entry in aliases.iter_mut().filter(|entry| entry.size == 0) {
                entry.size = next.map_or(0, |next| next - address);
            }
        }
        self
    }

    /// Whether there is no symbol, as in a stripped file.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Every symbol, by address.
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries.iter().map(|entry| self.symbol(entry))
    }

    /// The first symbol of exactly this name.
    pub fn get(&self, name: &str) -> Option<Symbol<'_>> {
        let name_of = |index: u32| self.symbol(&self.entries[index as usize]).name.as_bytes();
        let by_name = self.by_name.get_or_init(|| NameIndex::new(0..self.entries.len() as u32, name_of));
        by_name.find(name, name_of).map(|index| self.symbol(&self.entries[index as usize]))
    }

    /// Every symbol of exactly this name, of any version.
    pub fn all_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Symbol<'a>> {
        self.iter()
            .filter(move |it| it.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('@')))
    }

    /// The address of the first symbol of exactly this name.
    pub fn address(&self, name: &str) -> Option<u64> {
        self.get(name).map(|symbol| symbol.address)
    }

    /// Every symbol that a user may mean by `name`: mangled ones and a compiler's clones too.
    pub fn matching<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Symbol<'a>> {
        self.iter().filter(move |symbol| is_named(symbol.name, name))
    }

    /// The symbol that covers `address`. Of several aliases, the most public-looking one.
    pub fn containing(&self, address: u64) -> Option<Symbol<'_>> {
        let before = &self.entries[..self.entries.partition_point(|entry| entry.address <= address)];
        let covering =
            before.iter().rev().filter(|entry| entry.size > 0).take(MAX_NESTED).map(|entry| self.symbol(entry));
        covering.filter(|symbol| symbol.range().contains(&address)).min_by_key(|symbol| {
            let underscores = symbol.name.bytes().take_while(|&byte| byte == b'_').count();
            (address - symbol.address, underscores, symbol.name.len())
        })
    }

    fn symbol(&self, entry: &Entry) -> Symbol<'_> {
        let name = self.names.get(entry.name.start as usize..entry.name.end as usize).unwrap_or_default();
        Symbol { name, address: entry.address, size: entry.size, kind: entry.kind }
    }
}

/// The static and dynamic symbols of an ELF file of any architecture.
pub(crate) fn elf_symbols<'a, 'data: 'a>(file: &'a object::File<'data>) -> impl Iterator<Item = Symbol<'a>> {
    file.symbols().chain(file.dynamic_symbols()).filter_map(|symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let is_code = section.kind() == object::SectionKind::Text;
        let object::SymbolFlags::Elf { st_info, .. } = symbol.flags() else { return None };
        let kind = match st_info & 0xf {
            object::elf::STT_FUNC => SymbolKind::Function,
            object::elf::STT_GNU_IFUNC => SymbolKind::Resolver,
            object::elf::STT_NOTYPE if is_code => SymbolKind::Function,
            object::elf::STT_NOTYPE | object::elf::STT_OBJECT => SymbolKind::Variable,
            _ => return None,
        };
        // A version may follow the name.
        let name = symbol.name().ok()?.split('@').next().filter(|name| !name.is_empty())?;
        Some(Symbol { name, address: symbol.address(), size: symbol.size(), kind })
    })
}
