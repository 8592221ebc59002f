//! The tables of Intel's MultiProcessor Specification 1.4, for kernels that do not read ACPI's.

use super::interrupts::pin_of;
use crate::apic::{IO_APIC_ADDRESS, IO_APIC_ID, LOCAL_APIC_ADDRESS};
use crate::boot::Segment;
use crate::pci::ROUTES;

/// In the BIOS area, where kernels search for it, and after ACPI's tables.
const POINTER_ADDRESS: u32 = 0xf8000;
const POINTER_BYTES: u32 = 16;
const HEADER_BYTES: usize = 44;
const VERSION: u8 = 4;
const PCI_BUS: u8 = 0;
const ISA_BUS: u8 = 1;
const CASCADE_IRQ: u8 = 2;

/// Section 4.3.
fn entries(cpus: u8) -> Vec<Vec<u8>> {
    const ENABLED: u8 = 1;
    const BOOTSTRAP: u8 = 2;
    const LEVEL_HIGH: u8 = 0b1101;
    const NMI: u8 = 1;
    const EXTERNAL: u8 = 3;
    let processor = |id| [&[0, id, 0x14, ENABLED | if id == 0 { BOOTSTRAP } else { 0 }][..], &[0; 16]].concat();
    let buses = [(PCI_BUS, b"PCI   "), (ISA_BUS, b"ISA   ")].map(|(id, name)| [&[1, id][..], name].concat());
    let io_apic = [[2, IO_APIC_ID, 0x20, ENABLED], (IO_APIC_ADDRESS as u32).to_le_bytes()].concat();
    let pci = ROUTES.map(|(slot, irq)| vec![3, 0, LEVEL_HIGH, 0, PCI_BUS, slot << 2, IO_APIC_ID, irq]);
    let isa = (0..16).filter(|&irq| irq != CASCADE_IRQ && ROUTES.iter().all(|&(_, taken)| taken != irq));
    let isa = isa.map(|irq| vec![3, 0, 0, 0, ISA_BUS, irq, IO_APIC_ID, pin_of(irq)]);
    let local = [vec![4, EXTERNAL, 0, 0, ISA_BUS, 0, 0, 0], vec![4, NMI, 0, 0, ISA_BUS, 0, 0xff, 1]];
    (0..cpus).map(processor).chain(buses).chain([io_apic]).chain(pci).chain(isa).chain(local).collect()
}

/// Makes the bytes add up to zero.
fn with_checksum(mut bytes: Vec<u8>, at: usize) -> Vec<u8> {
    bytes[at] = bytes.iter().fold(0u8, |sum, &byte| sum.wrapping_sub(byte));
    bytes
}

/// The floating pointer, and the table that follows it.
pub(super) fn tables(cpus: u8) -> Segment<'static> {
    let pointer = [&b"_MP_"[..], &(POINTER_ADDRESS + POINTER_BYTES).to_le_bytes(), &[1, VERSION], &[0; 6]].concat();
    let (entries, apic) = (entries(cpus), (LOCAL_APIC_ADDRESS as u32).to_le_bytes());
    let [length, count] = [HEADER_BYTES + entries.concat().len(), entries.len()].map(|it| (it as u16).to_le_bytes());
    let header = [&b"PCMP"[..], &length, &[VERSION, 0], b"SYSEMU  PC          ", &[0; 6], &count, &apic, &[0; 4]];
    let table = [header.concat(), entries.concat()].concat();
    Segment {
        address: POINTER_ADDRESS.into(),
        bytes: [with_checksum(pointer, 10), with_checksum(table, 7)].concat().into(),
    }
}
