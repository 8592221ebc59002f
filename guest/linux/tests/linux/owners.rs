use memchr::memmem;
use sysemu_core::{PhysAddr, VirtAddr};
use sysemu_linux::Owner;

use crate::machine::Booted;

fn summary(owner: &Owner) -> String {
    let process = owner.processes.first().map(|process| process.name.clone());
    let region = owner.region.map(|region| format!("{region:?}"));
    let parts = [
        Some(format!("{:?}", owner.kind)),
        process,
        region,
        owner.symbol.clone(),
        owner.path.clone(),
        owner.detail.clone(),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Checks that some copy of each marker in `memory` has the expected owner.
fn check(memory: &[u8], owner: impl Fn(u64) -> Owner, cases: &[(&str, &str)]) {
    for (name, expected) in cases {
        let marker = format!("<<{name}>>..");
        let found: Vec<_> = memmem::find_iter(memory, &marker).map(|at| summary(&owner(at as u64))).collect();
        assert!(found.iter().any(|owner| owner == expected), "{name}: {found:#?}");
    }
}

#[test]
fn each_kind_of_memory_has_its_owner() {
    for booted in Booted::each() {
        let owners = booted.guest().owners();
        let cases = [
            ("global", "Process, hoarder, Data, global_buffer, /bin/hoarder"),
            ("bss", "Process, hoarder, Data, large_global, /bin/hoarder"),
            ("heap", "Process, hoarder, Heap"),
            ("arena", "Process, hoarder, Heap"),
            ("large", "Process, hoarder, Heap"),
            ("anonymous", "Process, hoarder, Anonymous"),
            ("shared", "Process, hoarder, Anonymous"),
            ("local", "Process, hoarder, Stack, local_buffer, local variable of hold"),
            ("thread", "Process, hoarder, Stack, thread_buffer, local variable of sleeper"),
            ("dead", "Process, hoarder, Stack, below the stack pointer"),
            ("file", "File, /tmp/notes.txt, page cache"),
            ("disk", "File, /mnt/folder/kept, page cache"),
            ("pipe", "Kernel, hoarder, pipe buffer"),
            ("socket", "Kernel, hoarder, socket buffer, received"),
            ("tty", "Kernel, hoarder, n_tty_data.read_buf, line discipline of terminal pts0"),
            ("tty", "Kernel, hoarder, output buffer of terminal ptm0"),
            ("drained", "Kernel, hoarder, pipe buffer, already read"),
            ("vector", "Kernel, hoarder, saved vector registers"),
            ("free", "Free"),
        ];
        check(booted.ram(), |address| owners.owner(PhysAddr(address)), &cases);
    }
}

#[test]
fn kernel_variables_and_slab_fields_have_names() {
    for booted in Booted::each() {
        let guest = booted.guest();
        let (owners, memory) = (guest.owners(), guest.kernel_memory());
        let jiffies = booted.kernel.symbols().address("jiffies_64").unwrap();
        assert_eq!(owners.owner(memory.translate(VirtAddr(jiffies)).unwrap()).symbol.unwrap(), "jiffies");
        let module =
            memmem::find_iter(booted.ram(), "overlayfs: ").map(|at| summary(&owners.owner(PhysAddr(at as u64))));
        assert!(module.into_iter().any(|owner| owner.starts_with("Kernel, vmalloc area of ")));
        let names: Vec<_> = memmem::find_iter(booted.ram(), "notes.txt")
            .map(|at| summary(&owners.owner(PhysAddr(at as u64))))
            .collect();
        assert!(
            names.iter().any(|owner| owner.starts_with("Kernel, dentry.d_") && owner.ends_with("slab dentry")),
            "{names:#?}"
        );
    }
}

#[test]
fn a_packet_that_was_received_is_a_freed_slab_object() {
    for booted in Booted::each() {
        let owners = booted.guest().owners();
        let details = |marker: &str| {
            let found = memmem::find_iter(booted.ram(), marker).map(|at| owners.owner(PhysAddr(at as u64)));
            found.filter_map(|owner| owner.detail).filter(|detail| detail.starts_with("slab ")).collect::<Vec<_>>()
        };
        let (freed, in_use) = (details("<<received>>"), details("notes.txt\0"));
        assert!(freed.iter().any(|detail| detail.ends_with(", freed object")), "{freed:?}");
        assert!(in_use.iter().any(|detail| detail == "slab dentry"), "{in_use:?}");
    }
}

#[test]
fn the_disk_and_swap_have_owners() {
    for booted in Booted::each() {
        let (disk, config) = (booted.pc.disk().bytes(), booted.pc.config());
        let owners = booted.guest().disk_owners(disk, config.disk_bytes, config.swap_range());
        let cases = [
            ("disk", "File, /mnt/folder/kept, on disk"),
            ("deleted", "Free, a block of a file on disk"),
            ("swapped", "Swap, hoarder, Anonymous"),
        ];
        check(disk, |address| owners.owner(address), &cases);
        assert_eq!(owners.owner(memmem::find(disk, b"<<disk>>").unwrap() as u64).file_offset, Some(100_000));
    }
}
