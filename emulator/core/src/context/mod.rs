//! Access to guest memory and devices from within an instruction.

mod bulk;
mod early;
mod resolve;
mod transfer;

use sysemu_ir::Width;

use crate::address::{PAGE_BYTES, PhysAddr, VirtAddr};
use crate::addressing::Addressing;
use crate::bus::Bus;
use crate::bytes::{all_zero, to_little_endian};
use crate::interest::MemoryAccess;
use crate::memory::Tagged;
use crate::registers::Registers;
use crate::state::State;
use crate::trap::Trap;
use crate::walk::{Access, Privilege};

/// What an instruction works on.
///
/// Inside a block, only *ordinary* accesses complete: those to memory that outdate no code or translation and that
/// neither tags nor a probe care about. Any other gives [`Trap::Step`]. When the instruction then runs alone, and
/// while a handler is entered, every access completes or faults.
pub struct Context<'a> {
    pub state: &'a mut State,
    pub bus: &'a mut dyn Bus,
    pub(crate) addressing: &'a dyn Addressing,
    /// That of the accesses that follow. A helper may change it for the rest of its own call.
    pub privilege: Privilege,
    pub(crate) alone: bool,
    /// Where accesses are noted for a probe.
    pub(crate) log: Option<&'a mut Vec<MemoryAccess>>,
}

/// Part of an access, within one page.
#[derive(Clone, Copy)]
struct Piece {
    address: VirtAddr,
    physical: PhysAddr,
    len: usize,
}

impl Context<'_> {
    #[inline]
    pub fn registers(&self) -> &Registers {
        self.state.registers()
    }

    #[inline]
    pub fn registers_mut(&mut self) -> &mut Registers {
        self.state.registers_mut()
    }

    /// Makes sure that the instruction runs alone. The counters and the program counter are then those of its
    /// start, it cannot be abandoned except by a fault, it may use the bus, and a poll follows it.
    pub fn run_alone(&self) -> Result<(), Trap> {
        if self.alone { Ok(()) } else { Err(Trap::Step) }
    }

    /// Makes sure that no other CPU is running. Only accesses with user privilege are ordered between threads.
    #[inline]
    pub fn exclude_other_cpus(&self) -> Result<(), Trap> {
        if self.state.is_parallel { Err(Trap::Step) } else { Ok(()) }
    }

    #[inline]
    pub fn load(&mut self, address: VirtAddr, width: Width) -> Result<Tagged, Trap> {
        self.load_for(Access::Read, address, width)
    }

    /// Loads, faulting as `access` would.
    #[inline(always)]
    pub fn load_for(&mut self, access: Access, address: VirtAddr, width: Width) -> Result<Tagged, Trap> {
        if let Some(range) = self.tlb_hit(address, width.bytes(), access) {
            let memory = &self.state.memory;
            let tags =
                if self.state.tracking { memory.read_any(range.start + memory.tag_distance(), width) } else { 0 };
            return Ok(Tagged { value: memory.read_any(range.start, width), tags });
        }
        let (mut bytes, mut tags) = ([0; 16], [0; 16]);
        self.read_for(access, address, &mut bytes[..width.bytes()], &mut tags[..width.bytes()])?;
        Ok(Tagged { value: u128::from_le_bytes(bytes), tags: u128::from_le_bytes(tags) })
    }

    #[inline]
    pub fn store(&mut self, address: VirtAddr, width: Width, data: Tagged) -> Result<(), Trap> {
        if (data.tags == 0 || !self.state.guards_tagged_stores())
            && let Some(range) = self.tlb_hit(address, width.bytes(), Access::Write)
        {
            to_little_endian(&mut self.state.memory.raw()[range.clone()], data.value);
            if !self.state.guards_tags() {
                to_little_endian(self.state.memory.raw_tags(range), data.tags);
            }
            return Ok(());
        }
        self.write(address, &data.value.to_le_bytes()[..width.bytes()], &data.tags.to_le_bytes()[..width.bytes()])
    }

    /// Reads up to a page's worth of bytes, and as many tags.
    pub fn read(&mut self, address: VirtAddr, bytes: &mut [u8], tags: &mut [u8]) -> Result<(), Trap> {
        self.read_for(Access::Read, address, bytes, tags)
    }

    /// Writes up to a page's worth of bytes with their tags: all of them, or none.
    pub fn write(&mut self, address: VirtAddr, bytes: &[u8], tags: &[u8]) -> Result<(), Trap> {
        self.write_copy(address, bytes, tags, None)
    }

    /// The same, for bytes that may be those of a whole page.
    fn write_copy(&mut self, address: VirtAddr, bytes: &[u8], tags: &[u8], page: Option<PhysAddr>) -> Result<(), Trap> {
        if self.state.guards_tagged_stores() && !all_zero(tags) {
            self.run_alone()?;
        } else if let Some(range) = self.tlb_hit(address, bytes.len(), Access::Write) {
            self.state.memory.raw()[range.clone()].copy_from_slice(bytes);
            if !self.state.guards_tags() {
                self.state.memory.raw_tags(range).copy_from_slice(tags);
            }
            return Ok(());
        }
        let mut done = 0;
        for piece in self.pieces(address, bytes.len(), Access::Write)? {
            let (bytes, tags) = (&bytes[done..][..piece.len], &tags[done..][..piece.len]);
            self.log_store(piece, bytes, tags, page.filter(|_| piece.len == PAGE_BYTES));
            self.write_piece(piece, bytes, tags);
            done += piece.len;
        }
        Ok(())
    }

    fn read_for(&mut self, access: Access, address: VirtAddr, bytes: &mut [u8], tags: &mut [u8]) -> Result<(), Trap> {
        if let Some(start) = self.cached(address, bytes.len(), access).filter(|_| !bytes.is_empty()) {
            self.read_piece(Piece { address, physical: PhysAddr(start as u64), len: bytes.len() }, bytes, tags);
            return Ok(());
        }
        let mut done = 0;
        for piece in self.pieces(address, bytes.len(), access)? {
            self.read_piece(piece, &mut bytes[done..][..piece.len], &mut tags[done..][..piece.len]);
            done += piece.len;
        }
        Ok(())
    }
}
