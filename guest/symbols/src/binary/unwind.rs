//! Call frame information: from a frame's registers to its caller's.

use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, FrameDescriptionEntry, Register, RegisterRule,
    UnwindContext, UnwindSection, X86, X86_64,
};

use super::debug_info::{Reader, section};
use super::expression::FrameContext;
use super::registers::FrameRegisters;

/// The registers that a function preserves, and the stack pointer.
type Convention = (&'static [Register], Register);

const WIDE: Convention = (&[X86_64::RBX, X86_64::RBP, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15], X86_64::RSP);
const NARROW: Convention = (&[X86::EBX, X86::EBP, X86::ESI, X86::EDI], X86::ESP);

/// One step up a stack.
#[derive(Clone, Copy, Debug)]
pub struct Unwound {
    /// The canonical frame address: the stack pointer before the call.
    pub frame_address: u64,
    /// Without an instruction pointer in the outermost frame.
    pub caller: FrameRegisters,
    /// Whether the caller was interrupted by a signal, so that its address is not a return address.
    pub is_signal_frame: bool,
}

/// How to step out of a frame that needs no more than its stack and frame pointers, as nearly all do.
#[derive(Clone, Copy, Debug)]
pub struct FrameRule {
    /// Whether `size` counts from the frame pointer, and not from the stack pointer.
    pub uses_frame_pointer: bool,
    /// How far above that the caller's stack pointer is. The return address lies just below it.
    pub size: i32,
    /// Where the caller's frame pointer is, from its stack pointer, unless it is still in its register.
    pub saved_frame_pointer: Option<i32>,
    pub is_outermost: bool,
}

#[derive(Default)]
pub struct UnwindTables {
    is_narrow: bool,
    for_exceptions: Option<Table<EhFrame<Reader>>>,
    for_debuggers: Option<Table<DebugFrame<Reader>>>,
}

impl UnwindTables {
    /// Static programs have no `.eh_frame_hdr`, so we sort the entries ourselves.
    pub fn index(file: &Arc<[u8]>, address_bytes: u8) -> Self {
        let Ok(elf) = object::File::parse(&**file) else { return Self::default() };
        let for_exceptions = section(file, &elf, ".eh_frame").map(|(reader, address)| {
            let mut section = EhFrame::from(reader);
            section.set_address_size(address_bytes);
            Table::index(section, address)
        });
        let for_debuggers = section(file, &elf, ".debug_frame").map(|(reader, address)| {
            let mut section = DebugFrame::from(reader);
            section.set_address_size(address_bytes);
            Table::index(section, address)
        });
        Self { is_narrow: address_bytes == 4, for_exceptions, for_debuggers }
    }

    /// The canonical frame address, on any processor.
    pub fn frame_address(&self, address: u64, frame: FrameContext) -> Option<u64> {
        self.step_out(address, frame).map(|unwound| unwound.frame_address)
    }

    pub fn unwind(
        &self,
        address: u64,
        registers: &FrameRegisters,
        read: &dyn Fn(u64) -> Option<u64>,
    ) -> Option<Unwound> {
        if !self.is_narrow {
            return self.step_out(address, FrameContext::new(registers, read));
        }
        let unwound = self.step_out(address, FrameContext::new(&registers.narrowed(), read))?;
        Some(Unwound { caller: unwound.caller.widened(), ..unwound })
    }

    /// `None` if the frame needs [`unwind`](Self::unwind).
    pub fn rule(&self, address: u64) -> Option<FrameRule> {
        let pointers = if self.is_narrow { [X86::ESP, X86::EBP] } else { [X86_64::RSP, X86_64::RBP] };
        let rule = self.for_exceptions.as_ref().and_then(|table| table.rule(address, pointers));
        rule.or_else(|| self.for_debuggers.as_ref()?.rule(address, pointers))
    }

    fn step_out(&self, address: u64, frame: FrameContext) -> Option<Unwound> {
        let convention = if self.is_narrow { NARROW } else { WIDE };
        let unwound = self.for_exceptions.as_ref().and_then(|table| table.unwind(address, frame, convention));
        unwound.or_else(|| self.for_debuggers.as_ref()?.unwind(address, frame, convention))
    }
}

struct Table<Section> {
    section: Section,
    bases: BaseAddresses,
    /// By their first address.
    entries: Vec<FrameDescriptionEntry<Reader>>,
}

impl<Section: UnwindSection<Reader>> Table<Section> {
    fn index(section: Section, address: u64) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut all = section.entries(&bases);
        let parse = |entry: CieOrFde<Section, Reader>| match entry {
            CieOrFde::Fde(partial) => partial.parse(Section::cie_from_offset).ok(),
            CieOrFde::Cie(_) => None,
        };
        let mut entries: Vec<_> = std::iter::from_fn(|| all.next().ok()?).filter_map(parse).collect();
        entries.sort_by_key(FrameDescriptionEntry::initial_address);
        Self { section, bases, entries }
    }

    fn entry(&self, address: u64) -> Option<&FrameDescriptionEntry<Reader>> {
        self.entries.get(self.entries.partition_point(|entry| entry.initial_address() <= address).checked_sub(1)?)
    }

    fn rule(&self, address: u64, [stack_pointer, frame_pointer]: [Register; 2]) -> Option<FrameRule> {
        let (entry, mut context) = (self.entry(address)?, UnwindContext::new());
        let row = entry.unwind_info_for_address(&self.section, &self.bases, &mut context, address).ok()?;
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let saved_frame_pointer = match row.register(frame_pointer) {
            RegisterRule::Offset(offset) => Some(offset.try_into().ok()?),
            RegisterRule::Undefined | RegisterRule::SameValue => None,
            _ => return None,
        };
        let is_outermost = match row.register(entry.cie().return_address_register()) {
            RegisterRule::Offset(offset) if offset == -i64::from(entry.cie().address_size()) => false,
            RegisterRule::Undefined => true,
            _ => return None,
        };
        let uses_frame_pointer = register == frame_pointer;
        (uses_frame_pointer || register == stack_pointer).then_some(FrameRule {
            uses_frame_pointer,
            size: offset.try_into().ok()?,
            saved_frame_pointer,
            is_outermost,
        })
    }

    fn unwind(&self, address: u64, frame: FrameContext, (saved, stack_pointer): Convention) -> Option<Unwound> {
        let (entry, mut context) = (self.entry(address)?, UnwindContext::new());
        let row = entry.unwind_info_for_address(&self.section, &self.bases, &mut context, address).ok()?;
        let evaluate = |expression: &gimli::UnwindExpression<usize>, initial| {
            frame.address(expression.get(&self.section).ok()?, entry.cie().encoding(), initial)
        };
        let frame_address = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                frame.registers.get(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = FrameRegisters::default();
        saved.iter().for_each(|&register| caller.set(register, frame.registers.get(register)));
        caller.set(stack_pointer, Some(frame_address));
        for (register, rule) in row.registers() {
            let value = match rule {
                RegisterRule::SameValue => frame.registers.get(*register),
                RegisterRule::Register(other) => frame.registers.get(*other),
                RegisterRule::Offset(offset) => (frame.read)(frame_address.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(frame_address.wrapping_add_signed(*offset)),
                RegisterRule::Expression(expression) => evaluate(expression, Some(frame_address)).and_then(frame.read),
                RegisterRule::ValExpression(expression) => evaluate(expression, Some(frame_address)),
                _ => None,
            };
            caller.set(*register, value);
        }
        Some(Unwound { frame_address, caller, is_signal_frame: entry.is_signal_trampoline() })
    }
}
