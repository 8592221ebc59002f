//! From a physical page to the processes that map it, and from an address to its region and variable.

use std::cell::OnceCell;
use std::ops::Range;

use sysemu_core::{PhysAddr, VirtAddr};
use sysemu_symbols::{FrameRegisters, LocalVariable, demangle};

use super::allocator::is_allocated;
use super::owner::{MemoryState, Owner, OwnerKind, Region};
use crate::guest::Vmi;
use crate::mappings::Area;
use crate::process::Process;
use crate::raw::{Leaf, PAGE_SIZE};
use crate::stack::{RED_ZONE, UserFrame};

/// How far from its pointer a stack of unknown bounds is taken to reach.
const STACK_REACH: u64 = 16 << 10;
const DEAD_FRAME: &str = "below the stack pointer";
/// The flags of an `mm_struct` that `PR_SET_DUMPABLE` clears.
const DUMPABLE: u64 = 3;

pub struct UserMemory<'a> {
    guest: Vmi<'a>,
    processes: Vec<(Process, OnceCell<Option<Layout<'a>>>)>,
    /// Each page, the index of a process that maps it, and its address there. Sorted.
    pages: Vec<(PhysAddr, usize, VirtAddr)>,
    /// The same for pages that are not in RAM, by their page table entries.
    absent: Vec<(u64, usize, VirtAddr)>,
}

struct Layout<'a> {
    areas: Vec<Area<'a>>,
    heap: Range<u64>,
    /// An address in the first thread's stack.
    first_stack: u64,
    arguments: Range<u64>,
    environment: Range<u64>,
    stacks: Vec<Stack>,
    is_dumpable: bool,
}

struct Stack {
    registers: FrameRegisters,
    frames: OnceCell<Vec<(UserFrame, OnceCell<Vec<LocalVariable>>)>>,
}

impl<'a> UserMemory<'a> {
    pub fn read(guest: Vmi<'a>) -> Self {
        let (mut processes, mut pages, mut absent) = (Vec::new(), Vec::new(), Vec::new());
        for process in guest.processes() {
            let Some(memory) = guest.address_space(&process) else { continue };
            memory.for_each_user_page(&mut |address, leaf| match leaf {
                Leaf::Resident(page) => pages.push((page, processes.len(), address)),
                Leaf::Absent(entry) => absent.push((entry, processes.len(), address)),
            });
            processes.push((process, OnceCell::new()));
        }
        pages.sort_unstable();
        Self { guest, processes, pages, absent }
    }

    pub fn owner(&self, address: PhysAddr) -> Option<Owner> {
        let page = address.page_start();
        let users = &self.pages[self.pages.partition_point(|&(other, ..)| other < page)..];
        let users = users.iter().take_while(|&&(other, ..)| other == page);
        self.shared_by(users.map(|&(_, index, start)| (index, start + address.page_offset() as u64)).collect())
    }

    pub fn absent_owner(&self, is_wanted: impl Fn(u64) -> bool, offset: u64) -> Option<Owner> {
        let users = self.absent.iter().filter(|&&(entry, ..)| is_wanted(entry));
        self.shared_by(users.map(|&(_, index, start)| (index, start + offset)).collect())
    }

    /// `users` holds the index of each process, and the byte's address in it.
    fn shared_by(&self, users: Vec<(usize, VirtAddr)>) -> Option<Owner> {
        let &(first, address) = users.first()?;
        let mut processes: Vec<_> = users.iter().map(|&(index, _)| self.processes[index].0.clone()).collect();
        processes.dedup();
        let place = self.place(first, address.0).unwrap_or_default();
        let mut state = MemoryState { is_dead: place.detail.as_deref() == Some(DEAD_FRAME), ..MemoryState::default() };
        for (layout, area) in users.iter().filter_map(|&(index, address)| self.area(index, address.0)) {
            state.is_locked |= area.is_locked();
            state.is_dumped |= layout.is_dumpable && area.is_dumped();
        }
        Some(Owner { kind: OwnerKind::Process, processes, address: Some(address), state, ..place })
    }

    fn area(&self, index: usize, address: u64) -> Option<(&Layout<'a>, &Area<'a>)> {
        let (process, layout) = &self.processes[index];
        let layout = layout.get_or_init(|| self.layout(process)).as_ref()?;
        Some((layout, layout.areas.iter().find(|area| area.addresses.contains(&address))?))
    }

    /// The region, symbol, path and detail of an address.
    fn place(&self, index: usize, address: u64) -> Option<Owner> {
        let (process, (layout, area)) = (&self.processes[index].0, self.area(index, address)?);
        let region = |region| Owner { region: Some(region), ..Owner::default() };
        if layout.heap.contains(&address) {
            return Some(region(Region::Heap));
        }
        let file = self.guest.loaded_file_at(process, &layout.areas, address);
        if let Some((binary, file)) = file.as_ref().and_then(|file| Some((file.binary.as_ref()?, file))) {
            let symbol =
                binary.symbols().containing(address.wrapping_sub(file.bias)).map(|symbol| demangle(symbol.name).into());
            return Some(Owner { symbol, path: Some(file.path.clone()), ..region(Region::Data) });
        }
        let in_area = |stack: &&Stack| stack.registers.stack_pointer().is_some_and(|top| area.addresses.contains(&top));
        // A stack without a guard page may be cut from a larger area, as Go's are from its heap.
        let is_first_stack = area.addresses.contains(&layout.first_stack);
        let is_all_stack =
            is_first_stack || layout.areas.iter().any(|it| it.is_guard() && it.addresses.end == area.addresses.start);
        let is_near =
            |stack: &&Stack| stack.registers.stack_pointer().is_some_and(|top| top.abs_diff(address) < STACK_REACH);
        let stack = layout.stacks.iter().filter(in_area).find(|stack| is_all_stack || is_near(stack));
        if stack.is_none() && !is_first_stack {
            if area.file.is_none() && is_allocated(self.guest.address_space(process)?, &area.addresses, address) {
                return Some(region(Region::Heap));
            }
            // Shared memory has a name, but no path.
            let path = file.map(|file| file.path).filter(|path| path.starts_with('/'));
            return Some(Owner { path, ..region(Region::Anonymous) });
        }
        let (symbol, detail) = if layout.arguments.contains(&address) {
            (None, Some("the program's arguments".into()))
        } else if layout.environment.contains(&address) {
            (None, Some("the environment".into()))
        } else {
            stack.and_then(|stack| self.on_stack(process, stack, address)).unwrap_or_default()
        };
        Some(Owner { symbol, detail, ..region(Region::Stack) })
    }

    /// The variable at an address of a thread's stack, and what to say about it.
    fn on_stack(&self, process: &Process, stack: &Stack, address: u64) -> Option<(Option<String>, Option<String>)> {
        let top = stack.registers.stack_pointer()?;
        let dead = Some((None, Some(DEAD_FRAME.into())));
        if address < top.saturating_sub(RED_ZONE) {
            return dead;
        }
        let frames = stack.frames.get_or_init(|| {
            self.guest.user_stack(process, stack.registers).into_iter().map(|frame| (frame, OnceCell::new())).collect()
        });
        let holder =
            frames.iter().rposition(|(frame, _)| frame.registers.stack_pointer() <= Some(address)).unwrap_or(0);
        let (frame, variables) = frames.get(holder)?;
        let variables = variables.get_or_init(|| self.guest.locals(process, frame).unwrap_or_default());
        if let Some(variable) = variables.iter().find(|variable| variable.addresses.contains(&address)) {
            return Some((Some(variable.name.clone()), Some(format!("local variable of {}", variable.function))));
        }
        if address < top {
            return dead;
        }
        // What lies above the outermost frame is not a part of it.
        frames.get(holder + 1)?;
        Some((None, Some(format!("frame of {}", self.guest.kernel.describe(&frame.code).pop()?.function))))
    }

    fn layout(&self, process: &Process) -> Option<Layout<'a>> {
        let descriptor = self.guest.memory_descriptor(process)?;
        let range = |start, end| Some(descriptor.number(start)?..descriptor.number(end)?);
        let stack = |thread| Some(Stack { registers: self.guest.user_registers(&thread)?, frames: OnceCell::new() });
        Some(Layout {
            areas: self.guest.areas(process),
            heap: descriptor.number("start_brk")?..descriptor.number("brk")?.checked_next_multiple_of(PAGE_SIZE)?,
            is_dumpable: descriptor.number("flags").is_none_or(|flags| flags & DUMPABLE != 0),
            first_stack: descriptor.number("start_stack")?,
            arguments: range("arg_start", "arg_end")?,
            environment: range("env_start", "env_end")?,
            stacks: self.guest.threads(process).into_iter().filter_map(stack).collect(),
        })
    }
}
