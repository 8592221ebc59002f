//! Writes to the scratch machine's memory.

use std::collections::BTreeMap;

use sysemu_core::{Access, Privilege, VirtAddr};
use sysemu_guest::search::Direction;
use sysemu_x86::registers::{PC, RBX, RSP};

use super::run::{run, state};
use crate::cursor::Cursor;
use crate::subject::{LinuxProcess, Subject};
use crate::traps::{Motion, Reason, Traps};

/// `or byte [rbx], 0`, in 32- and in 64-bit code.
const TOUCH: [u8; 3] = [0x80, 0x0b, 0x00];
/// How far below its pointer a stack is taken to be able to grow.
const STACK_ROOM: u64 = 1 << 20;

/// Says whether all of `bytes` could be written. `code` is an address that the subject may run.
pub(super) fn write(cursor: &mut Cursor, subject: &dyn Subject, code: u64, mut address: u64, mut bytes: &[u8]) -> bool {
    while let Some(part) =
        bytes.split_off(..VirtAddr(address).left_in_page().min(bytes.len())).filter(|it| !it.is_empty())
    {
        let is_ready =
            subject.as_process().is_none_or(|process| make_private(cursor, process, code, address).is_some());
        let physical = subject.physical(cursor.state(), address).filter(|_| is_ready);
        if physical.and_then(|physical| state(cursor).memory.write(physical, part)).is_none() {
            return false;
        }
        address = address.wrapping_add(part.len() as u64);
    }
    true
}

/// The page may be absent, or be shared until it is written to, as the page of zeros is. The guest's own kernel mends
/// that when the process touches it.
fn make_private(cursor: &mut Cursor, process: &LinuxProcess, code: u64, address: u64) -> Option<()> {
    let (registers, memory) = (cursor.state().registers(), &cursor.state().memory);
    if cursor.cpu().architecture().walk(registers, memory, VirtAddr(address), Access::Write, Privilege::User).is_ok() {
        return Some(());
    }
    let mappings = process.guest(cursor.state())?.mappings(&process.process);
    match mappings.iter().find(|mapping| mapping.addresses.contains(&address)) {
        Some(mapping) if !mapping.permissions.contains('w') => return mapping.path.as_ref().map(drop),
        None if registers.get(RSP).wrapping_sub(address) > STACK_ROOM => return None,
        _ => {}
    }
    // Running up to the code brings its page in.
    run_between(cursor, process, code, code)?;
    let start = VirtAddr(code).page_start().0;
    let place = process.physical(cursor.state(), start)?;
    let covered = cursor.state().memory.read(place, TOUCH.len())?.to_vec();
    state(cursor).memory.write(place, &TOUCH)?;
    state(cursor).registers_mut().set(RBX, address);
    let touched = run_between(cursor, process, start, start + TOUCH.len() as u64);
    state(cursor).memory.write(place, &covered).and(touched)
}

fn run_between(cursor: &mut Cursor, process: &LinuxProcess, from: u64, to: u64) -> Option<()> {
    state(cursor).registers_mut().set(PC, from);
    let traps = Traps { breakpoints: BTreeMap::from([((to, false), Vec::new())]), ..Traps::default() };
    (run(cursor, process, &traps, Motion::onwards(Direction::Forwards), 0, &mut |_| ()) == Reason::Breakpoint)
        .then_some(())
}
