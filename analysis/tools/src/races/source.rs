//! Reads atomic operations in a program's source. On x86 the machine code of a load or a store is that of an ordinary
//! one, and that of any operation is the same in most memory orders.

use std::fs;

use rustc_hash::FxHashMap;

const LARGEST_FILE: u64 = 16 << 20;
const LOADS: [&str; 1] = ["atomic_load"];
const STORES: [&str; 4] = ["atomic_store", "atomic_clear", "atomic_flag_clear", "sync_lock_release"];
/// A fence lends its order to the relaxed operations around it, and is often no instruction at all.
const FENCES: [&str; 4] = ["atomic_thread_fence", "__atomic_thread_fence", "__sync_synchronize", "fence"];
/// How the names of other functions and macros that may hold one end.
const FENCE_ENDINGS: [&str; 5] = ["fence", "barrier", "_mb", "rmb", "wmb"];

/// A file, a line and a column.
pub(super) type Position = (String, u32, u32);

/// Which of an instruction's accesses are atomic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Atomicity {
    pub reads: bool,
    pub writes: bool,
}

impl Atomicity {
    pub const ALL: Self = Self { reads: true, writes: true };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effect {
    None,
    Possible,
    Certain,
}

/// Whether an operation acquires as it reads, and releases as it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Order {
    pub acquire: Effect,
    pub release: Effect,
}

impl Order {
    pub const STRONG: Self = Self { acquire: Effect::Certain, release: Effect::Certain };
    pub const UNKNOWN: Self = Self { acquire: Effect::Possible, release: Effect::Possible };
    const RELAXED: Self = Self { acquire: Effect::None, release: Effect::None };

    /// In C, C++, Rust, or the compilers' builtins.
    fn named(word: &str) -> Option<Self> {
        let name = word.strip_prefix("memory_order_").or(word.strip_prefix("__ATOMIC_")).unwrap_or(word);
        match &*name.to_ascii_lowercase() {
            "relaxed" => Some(Self::RELAXED),
            "acquire" | "consume" => Some(Self { release: Effect::None, ..Self::STRONG }),
            "release" => Some(Self { acquire: Effect::None, ..Self::STRONG }),
            "acq_rel" | "acqrel" | "seq_cst" | "seqcst" => Some(Self::STRONG),
            _ => None,
        }
    }

    fn or(self, other: Self) -> Self {
        Self { acquire: self.acquire.max(other.acquire), release: self.release.max(other.release) }
    }
}

/// A name in a source, and what follows it.
struct Call<'a> {
    name: &'a str,
    rest: &'a str,
}

impl<'a> Call<'a> {
    /// Compilers point at a call's name or just behind it.
    fn at(text: &'a str, offset: usize) -> Option<Self> {
        let start = text.get(..offset)?.trim_end_matches(is_in_name).len();
        let rest = text[start..].trim_start_matches(is_in_name);
        Some(Self { name: &text[start..text.len() - rest.len()], rest })
    }

    fn all(text: &'a str) -> impl Iterator<Item = Self> {
        text.match_indices('(').filter_map(|(offset, _)| Self::at(text, offset))
    }

    /// The words in its parentheses, but for those in inner ones.
    fn arguments(&self) -> Vec<&'a str> {
        let Some(text) = self.rest.trim_start().strip_prefix('(') else { return Vec::new() };
        let (mut depth, mut words) = (1, Vec::new());
        for part in text.split_inclusive(['(', ')']) {
            words.extend(part.split(|it| !is_in_name(it)).filter(|word| depth == 1 && !word.is_empty()));
            depth += if part.ends_with('(') { 1 } else { -1 };
            if depth == 0 {
                break;
            }
        }
        words
    }

    /// One that names no order is sequentially consistent, unless a macro or a variable may hide it.
    fn order(&self, must_name: bool) -> Order {
        let (name, arguments) = (self.name, self.arguments());
        let is_macro = self.rest.starts_with('(') && !name.is_empty() && !name.contains(char::is_lowercase);
        let takes_order = must_name || name.ends_with("_explicit") || name.starts_with("__atomic_");
        let is_hidden = is_macro || takes_order || arguments.iter().any(|word| word.to_lowercase().contains("order"));
        let named = arguments.into_iter().filter_map(Order::named).reduce(Order::or);
        named.unwrap_or(if is_hidden { Order::UNKNOWN } else { Order::STRONG })
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

struct Source {
    text: String,
    line_starts: Vec<usize>,
    is_rust: bool,
    may_have_fence: bool,
}

impl Source {
    fn new(text: String, is_rust: bool) -> Self {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let may_be_fence = |name: &str| FENCE_ENDINGS.iter().any(|it| name.ends_with(it)) || FENCES.contains(&name);
        let may_have_fence = Call::all(&text).any(|call| may_be_fence(&call.name.to_ascii_lowercase()));
        Self { text, line_starts, is_rust, may_have_fence }
    }

    fn offset(&self, line: u32, column: u32) -> Option<usize> {
        Some(self.line_starts.get((line as usize).checked_sub(1)?)? + (column as usize).checked_sub(1)?)
    }

    fn order(&self, offset: usize) -> Option<Order> {
        let own = Call::at(&self.text, offset)?.order(self.is_rust);
        if !self.may_have_fence || own == Order::STRONG {
            return Some(own);
        }
        // A function begins and ends at the margin. A fence in another one may belong to a caller.
        let is_edge = |&&start: &&usize| {
            let line = self.text[start..].lines().next().unwrap_or_default();
            line.starts_with(|it: char| !it.is_whitespace() && it != '#') || line.contains("fn ")
        };
        let (before, after) = self.line_starts.split_at(self.line_starts.partition_point(|&start| start <= offset));
        let (start, end) = (before.iter().rfind(is_edge).unwrap_or(&0), after.iter().find(is_edge));
        let [earlier, later] = [*start..offset, offset..end.map_or(self.text.len(), |&end| end)].map(|part| {
            let fences = Call::all(&self.text[part]).filter(|call| FENCES.contains(&call.name));
            fences.map(|fence| fence.order(self.is_rust)).fold(Order::UNKNOWN, Order::or)
        });
        Some(own.or(Order { acquire: later.acquire, release: earlier.release }))
    }
}

/// Each file that the host has.
#[derive(Default)]
pub(super) struct Sources(FxHashMap<String, Source>);

impl Sources {
    pub fn atomicity(&mut self, (file, line, column): Position) -> Atomicity {
        let source = self.read(file);
        let name = source.offset(line, column).and_then(|it| Call::at(&source.text, it)).map_or("", |call| call.name);
        let is_among = |names: &[&str]| names.iter().any(|known| name.trim_start_matches('_').starts_with(known));
        Atomicity { reads: is_among(&LOADS), writes: is_among(&STORES) }
    }

    pub fn order(&mut self, (file, line, column): Position) -> Option<Order> {
        let source = self.read(file);
        source.order(source.offset(line, column)?)
    }

    fn read(&mut self, file: String) -> &Source {
        self.0.entry(file).or_insert_with_key(|file| {
            let is_source = fs::metadata(file).is_ok_and(|it| it.is_file() && (1..LARGEST_FILE).contains(&it.len()));
            let bytes = is_source.then(|| fs::read(file).ok()).flatten().unwrap_or_default();
            // Columns count bytes.
            let text = bytes.into_iter().map(|byte| if byte.is_ascii() { byte.into() } else { '?' }).collect();
            Source::new(text, file.ends_with(".rs"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_is_read_from_the_call_and_the_fences_around_it() {
        use Effect::{Certain, None, Possible};
        let cases = [
            ("@atomic_store_explicit(&a,\n f(memory_order_acquire), memory_order_relaxed);", None, None),
            ("a.store@(b.load(std::memory_order::acquire), std::memory_order::release);", None, Certain),
            ("a.@compare_exchange(0, 1, Ordering::Acquire, Ordering::Relaxed)", Certain, None),
            ("@count++; f(memory_order_relaxed);", Certain, Certain),
            ("@atomic_load(&a)", Certain, Certain),
            ("@__atomic_load_n(&a, how)", Possible, Possible),
            ("@INCREMENT(a)", Possible, Possible),
            ("f() {\n a.@load(Relaxed);\n fence(Acquire);\n}", Certain, Possible),
            ("f() {\n __sync_synchronize();\n a.@store(1, Relaxed);\n}", Possible, Certain),
            ("f() {\n a.@load(Relaxed);\n}\ng() {\n fence(Acquire);\n}", Possible, Possible),
        ];
        for (text, acquire, release) in cases {
            let offset = text.rfind('@').unwrap();
            let order = Source::new(text.replace('@', ""), false).order(offset);
            assert_eq!(order, Some(Order { acquire, release }), "{text}");
        }
    }
}
