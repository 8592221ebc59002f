//! The helpers that run string instructions.
//!
//! A repeated one runs in chunks that end at a page boundary of either operand. Each chunk counts as one
//! instruction, and interrupts come between them. Counts and pointers steer, so their tags reach no data.

use sysemu_core::{Access, PAGE_BYTES, Trap, VirtAddr};
use sysemu_ir::Width::{self, W16, W32, W64};
use sysemu_ir::{FlagsOp, Reg, flags};

use super::form::{Form, Repeat};
use super::whole;
use crate::bits::rflags;
use crate::breakpoints::Trigger;
use crate::cpu::{Cpu, Word, helper};
use crate::exception::Exception::{AlignmentCheck, GeneralProtection, StackFault};
use crate::mode::Mode;
use crate::registers::{self as reg, SegmentRegister};

/// The memory that an instruction walks through.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operand {
    /// At RSI.
    Source,
    /// At RDI.
    Target(Access),
}
use Operand::{Source, Target};

/// The elements that one execution handles.
struct Chunk {
    form: Form,
    backward: bool,
    count: u64,
}

/// How a chunk ended: how many elements it handled, and whether a comparison stops the repetition.
type Outcome = Result<(u64, bool), Trap>;

impl Chunk {
    fn size(&self) -> u64 {
        self.form.width.bytes() as u64
    }

    fn registers(&self, operand: Operand) -> (SegmentRegister, Reg) {
        if operand == Source { (reg::SEGMENTS[self.form.segment], reg::RSI) } else { (reg::ES, reg::RDI) }
    }

    /// The linear address of the operand's next element. Shortens the chunk if each element needs its own check.
    fn address(&mut self, cpu: &mut Cpu, operand: Operand) -> Result<u64, Trap> {
        let ((register, pointer), mode, size) = (self.registers(operand), self.form.mode, self.size());
        let offset = cpu.get(pointer) & self.form.address_width.mask();
        let writes = operand == Target(Access::Write);
        let address = if register != reg::FS && register != reg::GS && mode.is_64_bit() {
            offset
        } else if mode.is_64_bit() {
            offset.wrapping_add(cpu.get(register.base))
        } else {
            let (segment, attributes) = (cpu.segment(register), cpu.segment(register).attributes);
            let permitted =
                attributes.is_present() && if writes { attributes.is_writable() } else { attributes.is_readable() };
            if !segment.contains(offset, size) || !permitted && !mode.has(Mode::UNPROTECTED) {
                return Err(if register == reg::SS { StackFault } else { GeneralProtection }.with_code(0));
            }
            if !segment.is_flat_data() {
                self.count = 1;
            }
            segment.base.wrapping_add(offset) & W32.mask()
        };
        if mode.has(Mode::DEBUGGING | Mode::ALIGNMENT_CHECK) {
            self.count = 1;
            cpu.watch(if writes { Trigger::Write } else { Trigger::Read }, address, size);
            if mode.has(Mode::ALIGNMENT_CHECK) && address % size != 0 {
                return Err(AlignmentCheck.with_code(0));
            }
        }
        Ok(address)
    }

    /// Shortens the chunk to what lies in one page with the element at `address`.
    #[inline]
    fn start_at(&mut self, address: VirtAddr) -> VirtAddr {
        let (before, after, size) = (address.page_offset() as u64, address.left_in_page() as u64, self.size());
        let room = if self.backward && after >= size { before + size } else { after };
        self.count = self.count.min(room >> self.form.width as u32).max(1);
        address
    }

    /// The address of element `index`.
    fn element(&self, start: VirtAddr, index: u64) -> VirtAddr {
        start + if self.backward { (index * self.size()).wrapping_neg() } else { index * self.size() }
    }

    /// The lowest address of the chunk. Going backward, a fault must still name the first element.
    fn lowest(&self, cpu: &mut Cpu, start: VirtAddr, access: Access) -> Result<VirtAddr, Trap> {
        if !self.backward {
            return Ok(start);
        }
        cpu.context.check(start, self.size() as usize, access)?;
        Ok(self.element(start, self.count - 1))
    }

    /// Compares pairs until the prefix says to stop, and sets the flags from the last.
    fn compare(&self, cpu: &mut Cpu, mut pair: impl FnMut(&mut Cpu, u64) -> Result<[Word; 2], Trap>) -> Outcome {
        let mut done = 0;
        loop {
            let [a, b] = pair(cpu, done)?;
            done += 1;
            let packed = FlagsOp::Sub.eval(self.form.width, a.value, b.value, 0);
            let stops = (packed & flags::ZERO != 0) == (self.form.repeat == Repeat::WhileDifferent);
            if stops || done == self.count {
                let labels = labels(a.tags | b.tags, self.form.width);
                let tags = flags::tags_by_flag(u16::from_le_bytes([labels; 2]));
                cpu.set_tagged(reg::TAGGED_FLAGS, Word { value: packed, tags });
                return Ok((done, stops));
            }
        }
    }
}

/// The union of the low `width` bytes of `tags`.
fn labels(tags: u64, width: Width) -> u8 {
    (tags & width.mask()).to_le_bytes().into_iter().fold(0, |all, tag| all | tag)
}

/// Writes the low `width` bits of a general register, as an instruction does.
#[inline]
fn put(cpu: &mut Cpu, register: Reg, width: Width, new: Word) {
    let (old, kept) = (cpu.get_tagged(register), if width >= W32 { 0 } else { !width.mask() });
    let merge = |old: u64, new: u64| old & kept | new & width.mask();
    cpu.set_tagged(register, Word { value: merge(old.value, new.value), tags: merge(old.tags, new.tags) });
}

/// Runs one chunk, then moves the pointers of `operands` and the count. Gives 1 if the instruction must run again.
#[inline]
fn run<const N: usize>(
    cpu: &mut Cpu,
    arguments: [u64; 4],
    operands: [Operand; N],
    body: impl FnOnce(&mut Cpu, &mut Chunk, [VirtAddr; N]) -> Outcome,
) -> Result<u64, Trap> {
    let form = Form::from_arguments(arguments);
    let backward = cpu.get(reg::SYSTEM_FLAGS) & rflags::DF != 0;
    // With these as constants, the compiler leaves little of the general case.
    if form.is_flat() && !backward {
        run_chunk(cpu, Form { address_width: W64, ..form }, true, false, operands, body)
    } else {
        run_chunk(cpu, form, false, backward, operands, body)
    }
}

#[inline(always)]
fn run_chunk<const N: usize>(
    cpu: &mut Cpu,
    form: Form,
    is_flat: bool,
    backward: bool,
    operands: [Operand; N],
    body: impl FnOnce(&mut Cpu, &mut Chunk, [VirtAddr; N]) -> Outcome,
) -> Result<u64, Trap> {
    let remaining = if form.repeat == Repeat::Once { 1 } else { cpu.get(reg::RCX) & form.address_width.mask() };
    if remaining == 0 {
        return Ok(0);
    }
    let mut chunk = Chunk { form, backward, count: remaining.min(PAGE_BYTES as u64) };
    let mut starts = [VirtAddr(0); N];
    for (start, operand) in starts.iter_mut().zip(operands) {
        let address = if is_flat { cpu.get(chunk.registers(operand).1) } else { chunk.address(cpu, operand)? };
        *start = chunk.start_at(VirtAddr(address));
    }
    let (done, stops) = body(cpu, &mut chunk, starts)?;
    for operand in operands {
        let pointer = chunk.registers(operand).1;
        let old = cpu.get_tagged(pointer);
        put(cpu, pointer, form.address_width, Word { value: chunk.element(VirtAddr(old.value), done).0, ..old });
    }
    if form.repeat != Repeat::Once {
        let tags = if remaining == done { 0 } else { cpu.get_tagged(reg::RCX).tags };
        put(cpu, reg::RCX, form.address_width, Word { value: remaining - done, tags });
    }
    Ok(u64::from(remaining > done && !stops))
}

fn load(cpu: &mut Cpu, chunk: &Chunk, start: VirtAddr, index: u64) -> Result<Word, Trap> {
    cpu.context.load(chunk.element(start, index), chunk.form.width).map(Word::from)
}

// Each argument goes on alone: the host would stall on copying the array, which has just been written piece by piece.
helper!(pub MOVE, uses_floats: false, |cpu, [widths, segment, repeat, mode]| match whole::copy(cpu, widths) {
    Some(()) => Ok(0),
    None => copy(cpu, widths, segment, repeat, mode),
});

helper!(pub STORE, uses_floats: false, |cpu, [widths, segment, repeat, mode]| match whole::fill(cpu, widths) {
    Some(()) => Ok(0),
    None => fill(cpu, widths, segment, repeat, mode),
});

#[inline(never)]
fn copy(cpu: &mut Cpu, widths: u64, segment: u64, repeat: u64, mode: u64) -> Result<u64, Trap> {
    run(cpu, [widths, segment, repeat, mode], [Source, Target(Access::Write)], |cpu, chunk, [from, to]| {
        // Where the target runs ahead into the source, later elements must see what earlier ones wrote.
        let lead = if chunk.backward { from.0.wrapping_sub(to.0) } else { to.0.wrapping_sub(from.0) };
        if lead != 0 {
            chunk.count = chunk.count.min(lead >> chunk.form.width as u32).max(1);
        }
        let (from, to) = (chunk.lowest(cpu, from, Access::Read)?, chunk.lowest(cpu, to, Access::Write)?);
        cpu.context.copy(to, from, (chunk.count * chunk.size()) as usize)?;
        Ok((chunk.count, false))
    })
}

#[inline(never)]
fn fill(cpu: &mut Cpu, widths: u64, segment: u64, repeat: u64, mode: u64) -> Result<u64, Trap> {
    run(cpu, [widths, segment, repeat, mode], [Target(Access::Write)], |cpu, chunk, [to]| {
        let (to, element) = (chunk.lowest(cpu, to, Access::Write)?, cpu.get_tagged(reg::RAX));
        cpu.context.fill(to, chunk.form.width, chunk.count as usize, element.into())?;
        Ok((chunk.count, false))
    })
}

helper!(pub LOAD, |cpu, arguments| run(cpu, arguments, [Source], |cpu, chunk, [from]| {
    let element = load(cpu, chunk, from, 0)?;
    put(cpu, reg::RAX, chunk.form.width, element);
    Ok((1, false))
}));

helper!(pub COMPARE, |cpu, arguments| run(cpu, arguments, [Source, Target(Access::Read)], |cpu, chunk, [a, b]| {
    chunk.compare(cpu, |cpu, index| Ok([load(cpu, chunk, a, index)?, load(cpu, chunk, b, index)?]))
}));

helper!(pub SCAN, |cpu, arguments| run(cpu, arguments, [Target(Access::Read)], |cpu, chunk, [start]| {
    let needle = cpu.get_tagged(reg::RAX);
    let (done, stops) = chunk.compare(cpu, |cpu, index| Ok([needle, load(cpu, chunk, start, index)?]))?;
    // Where a tainted needle is found is tainted. Where a clean one is found in a tainted haystack is only a length.
    if stops && chunk.form.repeat == Repeat::WhileDifferent {
        for position in [reg::RDI, reg::RCX] {
            let old = cpu.get_tagged(position);
            cpu.set_tagged(position, Word { tags: old.tags | u64::from(labels(needle.tags, chunk.form.width)), ..old });
        }
    }
    Ok((done, stops))
}));

helper!(pub INPUT, |cpu, arguments| run(cpu, arguments, [Target(Access::Write)], |cpu, chunk, [to]| {
    // A device must not give up data that then has nowhere to go.
    cpu.context.check(to, chunk.size() as usize, Access::Write)?;
    let port = cpu.get(reg::RDX) & W16.mask();
    if !chunk.backward && cpu.context.input(to, port, chunk.form.width, chunk.count as usize)? {
        return Ok((chunk.count, false));
    }
    for index in 0..chunk.count {
        let element = cpu.context.read_port(port, chunk.form.width)?;
        cpu.context.store(chunk.element(to, index), chunk.form.width, element)?;
    }
    Ok((chunk.count, false))
}));

helper!(pub OUTPUT, |cpu, arguments| run(cpu, arguments, [Source], |cpu, chunk, [from]| {
    for index in 0..chunk.count {
        let element = load(cpu, chunk, from, index)?;
        cpu.context.write_port(cpu.get(reg::RDX) & W16.mask(), chunk.form.width, element.into())?;
    }
    Ok((chunk.count, false))
}));
