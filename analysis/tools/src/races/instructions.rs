//! What an instruction of a process means to a race detector. It is worked out once for each address.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use super::library::{Role, looks_like_library, works_on_callers_memory};
use super::source::{Atomicity, Order, Position, Sources};
use sysemu_guest::Cpu;
use sysemu_guest::tracker::{Code, Module, ModuleId, Modules, Threads};
use sysemu_symbols::is_library_code;

#[derive(Clone, Copy)]
pub(super) struct InstructionInfo {
    pub role: Role,
    /// Whether the accesses of a library function that is entered here count as its caller's.
    pub is_transparent: bool,
    pub atomicity: Atomicity,
}

/// What holds for a whole file.
struct ModuleInfo {
    role: Role,
    /// For a program with the C library linked in: whether its own code has line information.
    static_with_lines: Option<bool>,
}

#[derive(Default)]
pub(super) struct Classifier {
    known: FxHashMap<ModuleId, ModuleInfo>,
    sources: Sources,
    /// `None` within an atomic type, whose caller names the order.
    orders: FxHashMap<Code, Option<Order>>,
}

impl Classifier {
    /// That of an instruction that is about to run.
    pub fn of(&mut self, modules: &Modules, cpu: Cpu, code: Code, length: u8) -> InstructionInfo {
        let module = &modules[code.module];
        let known = self.known.entry(code.module).or_insert_with(|| ModuleInfo::of(module));
        let name = module.symbol_at(code.address).map(|symbol| symbol.name);
        let frames = if known.role == Role::Program { module.describe(code.address) } else { Vec::new() };
        let role = match (known.static_with_lines, name) {
            // The stubs have no symbols, and follow `_init`.
            (Some(_), Some("_init")) => Role::Stub,
            (Some(true), Some(_)) if frames[0].line.is_none() => Role::Library,
            (Some(false), Some(name)) if looks_like_library(name) => Role::Library,
            _ => known.role,
        };
        let instruction = cpu.x86_instruction(code.address, length);
        let is_atomic_type =
            |name: &str| ["::atomic::atomic_", "std::__atomic_base<"].iter().any(|it| name.contains(it));
        let position = || positions(module, code).into_iter().next()?;
        let atomicity = match frames.first() {
            _ if is_locked(&instruction) => Atomicity::ALL,
            _ if role == Role::Scheduler && !is_on_stack(&instruction) => Atomicity::ALL,
            Some(_) if is_local(&instruction) => Atomicity::default(),
            Some(frame) if is_atomic_type(&frame.function) => Atomicity::ALL,
            Some(_) => position().map(|position| self.sources.atomicity(position)).unwrap_or_default(),
            None => Atomicity::default(),
        };
        InstructionInfo { role, is_transparent: works_on_callers_memory(name), atomicity }
    }

    /// That of an atomic access by the current thread's instruction `code`.
    #[inline(never)]
    pub fn order(&mut self, threads: &Threads, code: Code, role: Role) -> Order {
        if role != Role::Program {
            return Order::STRONG;
        }
        let callers = threads.call_tree.calls(threads.current.stack.node()).map(|call| call.site);
        let mut sites = std::iter::once(code).chain(callers);
        let sources = &mut self.sources;
        sites
            .find_map(|site| {
                *self.orders.entry(site).or_insert_with(|| order_at(&threads.modules[site.module], site, sources))
            })
            .unwrap_or(Order::UNKNOWN)
    }
}

/// The standard libraries, and others that come without lines, are taken to order what they must.
fn order_at(module: &Module, code: Code, sources: &mut Sources) -> Option<Order> {
    let is_wrapper = |name: &str| {
        ["sync::atomic::", "std::atomic", "std::__atomic"]
            .iter()
            .any(|it| name.trim_start_matches('<').split(['<', '(']).next().is_some_and(|path| path.contains(it)))
    };
    let (depth, frame) =
        module.describe(code.address).into_iter().enumerate().find(|(_, it)| !is_wrapper(&it.function))?;
    let is_shared = module.name.as_ref().is_some_and(|name| name.contains(".so"));
    if is_library_code(&frame.function, frame.file.as_deref()) || is_shared && frame.line.is_none() {
        return Some(Order::STRONG);
    }
    let position = positions(module, code).into_iter().nth(depth).flatten();
    Some(position.and_then(|it| sources.order(it)).unwrap_or(Order::UNKNOWN))
}

fn positions(module: &Module, code: Code) -> Vec<Option<Position>> {
    module.binary.as_ref().map(|it| it.source_positions(code.address.wrapping_sub(module.bias))).unwrap_or_default()
}

impl ModuleInfo {
    fn of(module: &Module) -> Self {
        let role = Role::of_file(module);
        let address = |name| Some(module.symbols()?.address(name)?.wrapping_add(module.bias));
        let is_static = role == Role::Program && address("__libc_start_main").is_some();
        let has_lines = || address("main").is_some_and(|main| module.describe(main)[0].line.is_some());
        Self { role, static_with_lines: is_static.then(has_lines) }
    }
}

/// A locked operation on the top of the stack is only how compilers write a fence.
fn is_locked(instruction: &Instruction) -> bool {
    let is_fence = instruction.memory_base().full_register() == Register::RSP
        && instruction.try_immediate(1).is_ok_and(|it| it == 0);
    let exchanges = instruction.mnemonic() == Mnemonic::Xchg && instruction.op0_kind() == OpKind::Memory;
    exchanges || instruction.has_lock_prefix() && !is_fence
}

fn is_on_stack(instruction: &Instruction) -> bool {
    instruction.is_stack_instruction() || instruction.memory_base().full_register() == Register::RSP
}

/// Whether it works on its own frame, as an unoptimised atomic operation does around its one true access.
fn is_local(instruction: &Instruction) -> bool {
    instruction.is_stack_instruction()
        || instruction.memory_base().full_register() == Register::RBP
            && (instruction.memory_displacement32() as i32) < 0
}
