//! Kernel memory whose purpose is known, by physical address.

use rustc_hash::FxHashMap;
use sysemu_core::{PhysAddr, VirtAddr};
use sysemu_symbols::TypeId;

use super::owner::{Owner, OwnerKind};
use crate::process::Process;
use crate::raw::{KernelSpace, Object, PAGE_SIZE, Pages};

const MAX_SIZE: u64 = 1 << 20;

/// The part of a buffer that lies in one page.
struct Piece {
    start: PhysAddr,
    length: u64,
    /// Where in the buffer it starts.
    offset: u64,
    known_buffer: usize,
}

struct KnownBuffer {
    detail: String,
    process: Option<Process>,
    structure: Option<TypeId>,
}

/// Of two that overlap, the first one counts.
pub struct KnownBuffers<'a> {
    space: KernelSpace<'a>,
    known_buffers: Vec<KnownBuffer>,
    by_page: FxHashMap<PhysAddr, Vec<Piece>>,
    /// Whom the buffers that are added next belong to.
    pub process: Option<Process>,
}

impl<'a> KnownBuffers<'a> {
    pub fn new(space: KernelSpace<'a>) -> Self {
        Self { space, known_buffers: Vec::new(), by_page: FxHashMap::default(), process: None }
    }

    /// Adds a structure, whose fields then have names.
    pub fn structure(&mut self, object: Option<Object>, detail: &str) {
        if let Some(object) = object {
            self.add(object.address, object.size().unwrap_or(0), detail, Some(object.type_id));
        }
    }

    /// Adds plain bytes.
    pub fn buffer(&mut self, address: Option<u64>, size: Option<u64>, detail: &str) {
        if let Some((address, size)) = address.zip(size) {
            self.add(address, size, detail, None);
        }
    }

    /// Adds bytes that are counted from the start of the page for which `pointer` is the `struct page`.
    pub fn in_pages(&mut self, pointer: Option<u64>, offset: u64, size: u64, detail: &str) {
        let Some(page) = pointer.and_then(|pointer| Pages::new(self.space)?.by_pointer(pointer)) else { return };
        self.add_pieces(offset, size, |at| Some(page.address + at));
        self.known_buffers.push(KnownBuffer { detail: detail.into(), process: self.process.clone(), structure: None });
    }

    pub fn owner(&self, address: PhysAddr) -> Option<Owner> {
        let pieces = self.by_page.get(&address.page_start())?;
        let piece = pieces.iter().find(|piece| address.0.wrapping_sub(piece.start.0) < piece.length)?;
        let KnownBuffer { detail, process, structure } = &self.known_buffers[piece.known_buffer];
        let btf = &self.space.types.btf;
        let field =
            |id| Some(format!("{}.{}", btf.name(id), btf.field_at(id, piece.offset + address.0 - piece.start.0)?));
        let processes = process.iter().cloned().collect();
        Some(Owner { processes, symbol: structure.and_then(field), ..Owner::new(OwnerKind::Kernel, detail) })
    }

    fn add(&mut self, address: u64, size: u64, detail: &str, structure: Option<TypeId>) {
        let memory = self.space.memory;
        self.add_pieces(address, size, |at| memory.translate(VirtAddr(at)));
        self.known_buffers.push(KnownBuffer { detail: detail.into(), process: self.process.clone(), structure });
    }

    fn add_pieces(&mut self, first: u64, size: u64, locate: impl Fn(u64) -> Option<PhysAddr>) {
        let (mut offset, size) = (0, size.min(MAX_SIZE));
        while let Some(start) = locate(first.wrapping_add(offset)).filter(|_| offset < size) {
            let length = (PAGE_SIZE - start.0 % PAGE_SIZE).min(size - offset);
            let pieces = self.by_page.entry(start.page_start()).or_default();
            // It would never count, and a corrupt guest can name one page millions of times.
            if !pieces.iter().any(|it| it.start <= start && start.0 + length <= it.start.0 + it.length) {
                pieces.push(Piece { start, length, offset, known_buffer: self.known_buffers.len() });
            }
            offset += length;
        }
    }
}
