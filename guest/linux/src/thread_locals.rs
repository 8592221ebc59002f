//! Where a thread keeps its thread-local variables.

use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{Endianness, elf};

use crate::guest::Vmi;
use crate::process::Thread;
use crate::raw::little_endian;

const MAX_LIBRARIES: usize = 65_536;

impl Vmi<'_> {
    /// The base of the segment through which `thread` reaches them.
    pub fn thread_pointer(&self, thread: &Thread) -> Option<u64> {
        let context = self.user_context(thread)?;
        if !self.is_32_bit(&thread.process) {
            return Some(context.fs_base);
        }
        let first = self.space.object("task_struct", thread.task)?.field("thread.tls_array")?.elements().next()?;
        first.value().map(|descriptor| descriptor >> 16 & 0xff_ffff | descriptor >> 56 << 24)
    }

    /// The start of its block of them, for the program or for the library whose dynamic section is at `library`.
    pub fn thread_locals(&self, thread: &Thread, library: Option<u64>) -> Option<u64> {
        let (process, pointer) = (&thread.process, self.thread_pointer(thread).filter(|&pointer| pointer != 0)?);
        let Some(dynamic) = library else {
            // The program's own block ends where the pointer points.
            let path = self.executable(process)?;
            let program = self.loaded_files(process).into_iter().find(|file| file.path == path)?.binary?;
            let size = block_size::<elf::FileHeader64<Endianness>>(program.bytes());
            return pointer.checked_sub(size.or_else(|| block_size::<elf::FileHeader32<Endianness>>(program.bytes()))?);
        };
        let size = if self.is_32_bit(process) { 4 } else { 8 };
        let number = |address: u64, size: u64| {
            let bytes = Some(self.read(process, address, size as usize)).filter(|it| it.len() as u64 == size)?;
            Some(little_endian(&bytes))
        };
        let word = |base: u64, index: u64| number(base.wrapping_add(index.wrapping_mul(size)), size);
        let is_set = |value: &u64| *value != 0 && *value != u64::MAX >> (64 - 8 * size);
        // A `struct link_map` has the dynamic section in its third word, and the next one in its fourth.
        let maps = std::iter::successors(word(self.symbol(process, "_r_debug")?.0.0, 1), |&map| word(map, 3));
        let map = maps.take(MAX_LIBRARIES).find(|&map| word(map, 2) == Some(dynamic))?;
        // glibc tells debuggers the offsets of its private members.
        let member = |name| word(map.wrapping_add(number(self.symbol(process, name)?.0.0.wrapping_add(8), 4)?), 0);
        if let Some(offset) = member("_thread_db_link_map_l_tls_offset").filter(is_set) {
            return pointer.checked_sub(offset);
        }
        let (module, vector) = (member("_thread_db_link_map_l_tls_modid").filter(is_set)?, word(pointer, 1)?);
        // The entries of the thread's vector have two words, and their count stands before the first.
        let count = word(vector, -2_i64 as u64)?;
        word(vector, module.wrapping_mul(2)).filter(|block| module <= count && is_set(block))
    }
}

fn block_size<Elf: FileHeader<Endian = Endianness>>(file: &[u8]) -> Option<u64> {
    let (file, endian) = (ElfFile::<Elf>::parse(file).ok()?, Endianness::Little);
    let segment = file.elf_program_headers().iter().find(|segment| segment.p_type(endian) == elf::PT_TLS)?;
    let (start, size): (u64, u64) = (segment.p_vaddr(endian).into(), segment.p_memsz(endian).into());
    Some(start.checked_add(size)?.checked_next_multiple_of(segment.p_align(endian).into().max(1))? - start)
}
