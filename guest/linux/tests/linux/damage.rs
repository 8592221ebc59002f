use sysemu_core::{PhysAddr, VirtAddr};
use sysemu_fuzz::quick_or_long;
use sysemu_linux::{Kernel, OwnerKind, Vmi};
use sysemu_symbols::Kallsyms;

use crate::machine::Booted;

/// Overwrites pointers in the kernel's heap, with other pointers (which makes cycles) and with noise.
#[test]
fn a_corrupt_guest_still_gets_answers() {
    let booted = Booted::shared();
    let (config, registers) = (booted.pc.config(), booted.pc.processor().state.registers());
    let (mut ram, mut disk) = (booted.ram().to_vec(), booted.pc.disk().bytes().to_vec());
    let owners = booted.guest().owners();
    let pages: Vec<usize> =
        (0..ram.len()).step_by(4096).filter(|&page| !owners.is_free(PhysAddr(page as u64))).collect();
    let is_heap = |page: &&usize| owners.owner(PhysAddr(**page as u64)).detail.as_deref() != Some("kernel variable");
    let words = pages.iter().filter(is_heap).flat_map(|&page| (page..page + 4096).step_by(8));
    let targets: Vec<usize> = words.filter(|&at| ram[at..at + 8] != [0; 8]).collect();
    let disk_targets: Vec<usize> = (0..disk.len()).filter(|&at| disk[at] != 0).collect();

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..quick_or_long(20, 400) {
        let mut undo = Vec::new();
        for _ in 0..targets.len() / 200 {
            let (to, near) = (random.usize(..targets.len()), random.usize(..64));
            let (to, from) = (targets[to], targets[to.saturating_sub(near)]);
            undo.push((to, ram[to..to + 8].to_vec()));
            match random.u8(..4) {
                0 => ram[to..to + 8].fill(0xff),
                1 => random.fill(&mut ram[to..to + 8]),
                _ => ram.copy_within(from..from + 8, to),
            }
        }
        disk[disk_targets[random.usize(..disk_targets.len())]] = random.u8(..);

        let guest = Vmi::new(&booted.kernel, &ram, registers);
        let (owners, disk_owners) = (guest.owners(), guest.disk_owners(&disk, config.disk_bytes, config.swap_range()));
        for &page in &pages {
            assert_ne!(owners.owner(PhysAddr(page as u64 + random.u64(..4096))).kind, OwnerKind::Swap);
        }
        for address in (0..config.swap_range().end).step_by(4096) {
            assert_eq!(disk_owners.owner(address).kind == OwnerKind::Swap, config.swap_range().contains(&address));
        }
        for process in guest.processes() {
            assert!(guest.mappings(&process).len() >= guest.loaded_files(&process).len());
        }
        assert!(guest.call_stack().iter().all(|code| !booted.kernel.describe(code).is_empty()));
        undo.into_iter().rev().for_each(|(at, bytes)| ram[at..at + 8].copy_from_slice(&bytes));
    }
}

/// The tables are parsed once, from whatever a guest has left of them.
#[test]
fn damaged_kallsyms_and_btf_are_refused_or_usable() {
    let booted = Booted::shared();
    let (mut ram, registers) = (booted.ram().to_vec(), booted.pc.processor().state.registers());
    let btf = VirtAddr(booted.kernel.symbols().address("__start_BTF").unwrap());
    let btf = booted.guest().kernel_memory().translate(btf).unwrap().0 as usize;
    let tokens = Kallsyms::find(&ram).unwrap().offset;
    let mut random = fastrand::Rng::with_seed(1);
    for area in [btf + 4096..btf + (1 << 20), tokens - (1 << 20)..tokens + 2048].into_iter().cycle().take(8) {
        let changes: Vec<_> = (0..20).map(|_| (random.usize(area.clone()), 1 << random.u8(..8))).collect();
        changes.iter().for_each(|&(at, bit)| ram[at] ^= bit);
        if let Ok(kernel) = Kernel::find(&ram) {
            let guest = Vmi::new(&kernel, &ram, registers);
            assert!(guest.processes().len() <= booted.guest().processes().len());
        }
        changes.iter().for_each(|&(at, bit)| ram[at] ^= bit);
    }
}
