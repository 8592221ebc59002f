//! Linux's answers, in the terms of a report.

use sysemu_core::{PhysAddr, State};
use sysemu_linux::{self as linux, Frame, Kernel};
use sysemu_pc::Pc;

use crate::owner::{Holder, Owner, OwnerKind};

/// What copies a page that a process shares and then writes to. Which one does depends on the CPU.
const PAGE_COPIERS: [&str; 5] = ["copy_page", "copy_mc_enhanced_fast_string", "memcpy", "__memcpy", "memcpy_erms"];

pub(crate) fn holders(kernel: &Kernel, state: &State, addresses: &[u64]) -> Vec<Holder> {
    let owners = kernel.guest(state).owners();
    addresses.iter().map(|&address| holder(owners.owner(PhysAddr(address)))).collect()
}

pub(crate) fn disk_holders(kernel: &Kernel, pc: &Pc, addresses: &[u64]) -> Vec<Holder> {
    let (guest, config) = (kernel.guest(&pc.processor().state), pc.config());
    let owners = guest.disk_owners(pc.disk().bytes(), config.disk_bytes, config.swap_range());
    addresses.iter().map(|&address| holder(owners.owner(address))).collect()
}

pub(crate) fn running(kernel: &Kernel, state: &State) -> Owner {
    match kernel.guest(state).current().map(|thread| thread.process) {
        Some(process) if !process.is_kernel_thread => {
            Owner { kind: OwnerKind::Process, process: Some(process.name), pid: Some(process.pid), ..Owner::default() }
        }
        _ => Owner { kind: OwnerKind::Kernel, ..Owner::default() },
    }
}

pub(crate) fn call_stack(kernel: &Kernel, state: &State) -> Vec<Frame> {
    kernel.guest(state).call_stack().iter().flat_map(|code| kernel.describe(code)).collect()
}

pub(crate) fn is_page_copier(kernel: &Kernel, pc: u64) -> bool {
    kernel.symbols().containing(pc).is_some_and(|function| PAGE_COPIERS.contains(&function.name))
}

fn holder(owner: linux::Owner) -> Holder {
    let linux::Owner { kind, processes, address, region, symbol, path, detail, .. } = owner;
    let mut processes = processes.into_iter();
    let (pid, process) = processes.next().map(|process| (process.pid, process.name)).unzip();
    let shared_with = processes.map(|process| process.pid).collect();
    let owner = Owner { kind, process, pid, shared_with, region, symbol, path, detail };
    Holder { owner, virtual_address: address.map(|address| address.0) }
}
