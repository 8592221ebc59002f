//! What a BIOS and a boot loader would have done before a kernel starts.

use std::ops::Range;

use sysemu_core::{Memory, PAGE_BYTES, PhysAddr, Registers, State};
use sysemu_x86::{Selector, registers as reg, setup};

use super::config::BoardError;
use super::{acpi, mp_table};
use crate::apic::LOCAL_APIC_ADDRESS;
use crate::boot::{BootImage, DESCRIPTOR_PAGE, Entry, PAGE_TABLES, Segment};
use crate::display::TEXT_MEMORY;

const PAGE: u64 = PAGE_BYTES as u64;
const TOP_TABLE: u64 = PAGE_TABLES.start;
const DIRECTORY_POINTERS: u64 = TOP_TABLE + PAGE;
/// Four page directories map 4 GiB.
const DIRECTORIES: u64 = DIRECTORY_POINTERS + PAGE;
const DESCRIPTOR_TABLE: u64 = DESCRIPTOR_PAGE.start;

const CODE: Selector = Selector(0x10);
const DATA: Selector = Selector(0x18);
const CODE_64: u64 = 0x00af_9b00_0000_ffff;
const CODE_32: u64 = 0x00cf_9b00_0000_ffff;
const FLAT_DATA: u64 = 0x00cf_9300_0000_ffff;

fn table(address: u64, entries: impl IntoIterator<Item = u64>) -> Segment<'static> {
    Segment { address, bytes: entries.into_iter().flat_map(u64::to_le_bytes).collect() }
}

fn bios_data() -> Vec<Segment<'static>> {
    const GREY_BLANK: [u8; 2] = [b' ', 0x07];
    let word = |address, value: u16| Segment { address, bytes: value.to_le_bytes().to_vec().into() };
    vec![
        // The serial port, the segment of the extended data area, and the KiB of memory below that.
        word(0x400, 0x3f8),
        word(0x40e, 0x9fc0),
        word(0x413, 639),
        Segment { address: TEXT_MEMORY.start, bytes: TEXT_MEMORY.step_by(2).flat_map(|_| GREY_BLANK).collect() },
    ]
}

fn boot_tables(entry: Entry) -> Vec<Segment<'static>> {
    const PRESENT_WRITABLE: u64 = 0x03;
    const LARGE: u64 = 0x80;
    match entry {
        Entry::Protected { is_linux: false, .. } => vec![table(DESCRIPTOR_TABLE, [0, CODE_32, FLAT_DATA, FLAT_DATA])],
        Entry::Protected { .. } => vec![table(DESCRIPTOR_TABLE, [0, 0, CODE_32, FLAT_DATA])],
        Entry::Long { .. } => vec![
            table(DESCRIPTOR_TABLE, [0, 0, CODE_64, FLAT_DATA]),
            table(TOP_TABLE, [DIRECTORY_POINTERS | PRESENT_WRITABLE]),
            table(DIRECTORY_POINTERS, (0..4).map(|index| (DIRECTORIES + index * PAGE) | PRESENT_WRITABLE)),
            table(DIRECTORIES, (0..2048).map(|index| index << 21 | LARGE | PRESENT_WRITABLE)),
        ],
    }
}

fn start(registers: &mut Registers, entry: Entry) {
    let mut values =
        vec![(reg::GDT_BASE, DESCRIPTOR_TABLE), (reg::GDT_LIMIT, 4 * 8 - 1), (reg::RSP, DESCRIPTOR_PAGE.end)];
    match entry {
        Entry::Long { rip, rsi } => {
            setup::enter_long_mode(registers, PhysAddr(TOP_TABLE), CODE, DATA);
            values.extend([(reg::PC, rip), (reg::RSI, rsi)]);
        }
        Entry::Protected { eip, eax, ebx, esi, is_linux } => {
            let [code, data] = if is_linux { [CODE, DATA] } else { [0x08, 0x10].map(Selector) };
            setup::enter_protected_mode(registers, code, data);
            let given = [(reg::PC, eip), (reg::RAX, eax), (reg::RBX, ebx), (reg::RSI, esi)];
            values.extend(given.map(|(register, value)| (register, value.into())));
        }
    }
    values.into_iter().for_each(|(register, value)| registers.set(register, value));
}

pub(super) fn boot(state: &mut State, image: &BootImage, seed: u64) -> Result<(), BoardError> {
    let cpus = state.cpu_count() as u8;
    let own = [bios_data(), acpi::tables(cpus), vec![mp_table::tables(cpus)], boot_tables(image.entry)].concat();
    for Segment { address, bytes } in own.iter().chain(&image.segments) {
        let end = address.saturating_add(bytes.len() as u64);
        state.memory.load(PhysAddr(*address), bytes).ok_or(BoardError::DoesNotFit(end))?;
    }
    for cpu in 0..cpus {
        let registers = state.registers_of_mut(cpu.into());
        setup::reset(registers);
        setup::attach_apic(registers, PhysAddr(LOCAL_APIC_ADDRESS));
        setup::number(registers, cpu, cpus);
        registers.set(reg::RANDOM_STATE, seed ^ u64::from(cpu) << 56);
    }
    start(state.registers_mut(), image.entry);
    state.flush_tlb();
    Ok(())
}

/// Writes the header that `mkswap` would.
pub(super) fn format_swap(medium: &mut Memory, swap: Range<u64>) {
    const VERSION: u32 = 1;
    const SIGNATURE: &[u8] = b"SWAPSPACE2";
    let Some(last_page) = ((swap.end - swap.start) / PAGE).checked_sub(1) else { return };
    medium.write(PhysAddr(swap.start + 1024), [VERSION, last_page as u32].map(u32::to_le_bytes).as_flattened());
    medium.write(PhysAddr(swap.start + PAGE - SIGNATURE.len() as u64), SIGNATURE);
}
