//! The ACPI tables. Without them Debian's cloud kernel uses no APIC, and cannot power off.

use acpi_tables::Aml;
use acpi_tables::aml::{
    AddressSpace, AddressSpaceCacheable, Device, EISAName, IO, Interrupt, Name, Package, ResourceTemplate, ZERO,
};
use acpi_tables::facs::FACS;
use acpi_tables::rsdp::Rsdp;
use acpi_tables::sdt::Sdt;

use super::interrupts::{CLOCK_IRQ, KEYBOARD_IRQ, SERIAL_IRQ, TIMER_IRQ, pin_of};
use crate::apic::{IO_APIC_ADDRESS, IO_APIC_ID, LOCAL_APIC_ADDRESS};
use crate::boot::Segment;
use crate::legacy::CENTURY_REGISTER;
use crate::pci::{MEMORY_WINDOW, ROUTES};
use crate::power::{CONTROL_PORT, EVENT_PORT, TIMER_PORT};

/// In the BIOS area, where kernels search for the root pointer.
const ROOT_POINTER: u64 = 0xf0000;
const FACS_ADDRESS: u64 = 0xf0040;
const XSDT_ADDRESS: u64 = 0xf0080;
const FADT_ADDRESS: u64 = 0xf0100;
const MADT_ADDRESS: u64 = 0xf0200;
const DSDT_ADDRESS: u64 = 0xf0300;

const OEM: [u8; 6] = *b"SYSEMU";
const HEADER_SIZE: u32 = 36;
const ACPI_IRQ: u16 = 9;

fn bytes_of(object: &dyn Aml) -> Vec<u8> {
    let mut bytes = Vec::new();
    object.to_aml_bytes(&mut bytes);
    bytes
}

fn table(signature: &[u8; 4], revision: u8, body: &[u8]) -> Sdt {
    let mut table = Sdt::new(*signature, HEADER_SIZE, revision, OEM, *b"PC      ", 1);
    table.append_slice(body);
    table
}

/// The fixed description (ACPI 6.5, section 5.2.9).
fn fadt() -> Sdt {
    const LEGACY_DEVICES_I8042_NO_MSI: u16 = 0b1011;
    const WBINVD_WORKS_NO_BUTTONS: u32 = 0x31;
    let mut fadt = table(b"FACP", 3, &[0; 244 - HEADER_SIZE as usize]);
    fadt.write_u32(36, FACS_ADDRESS as u32);
    fadt.write_u32(40, DSDT_ADDRESS as u32);
    fadt.write_u16(46, ACPI_IRQ);
    for (address_field, port, length_field, length) in
        [(56, EVENT_PORT, 88, 4), (64, CONTROL_PORT, 89, 2), (76, TIMER_PORT, 91, 4)]
    {
        fadt.write_u32(address_field, port.into());
        fadt.write_u8(length_field, length);
    }
    fadt.write_u8(108, CENTURY_REGISTER as u8);
    fadt.write_u16(109, LEGACY_DEVICES_I8042_NO_MSI);
    fadt.write_u32(112, WBINVD_WORKS_NO_BUTTONS);
    fadt
}

/// The interrupt controllers (section 5.2.12).
fn madt(cpus: u8) -> Sdt {
    const HAS_PICS: u32 = 1;
    let processors: Vec<u8> = (0..cpus).flat_map(|id| [0, 8, id, id, 1, 0, 0, 0]).collect();
    let io_apic = [[1, 12, IO_APIC_ID, 0], (IO_APIC_ADDRESS as u32).to_le_bytes(), [0; 4]];
    let timer_override = [2, 10, 0, TIMER_IRQ, pin_of(TIMER_IRQ), 0, 0, 0, 0, 0];
    let start = [LOCAL_APIC_ADDRESS as u32, HAS_PICS].map(u32::to_le_bytes);
    table(b"APIC", 1, &[start.as_flattened(), &processors, io_apic.as_flattened(), &timer_override].concat())
}

fn device(path: &str, id: &str, resources: Vec<&dyn Aml>, more: Option<&dyn Aml>) -> Vec<u8> {
    let id = Name::new("_HID".into(), &EISAName::new(id));
    let resources = Name::new("_CRS".into(), &ResourceTemplate::new(resources));
    bytes_of(&Device::new(path.into(), [&id as &dyn Aml, &resources].into_iter().chain(more).collect()))
}

fn pci_bus() -> Vec<u8> {
    let routes = ROUTES.map(|(slot, irq)| (u32::from(slot) << 16 | 0xffff, irq));
    let routes = routes.each_ref().map(|(address, irq)| Package::new(vec![address, &ZERO, &ZERO, irq]));
    let routing = Name::new("_PRT".into(), &Package::new(routes.iter().map(|route| route as &dyn Aml).collect()));
    let (first, last) = MEMORY_WINDOW.into_inner();
    let memory = AddressSpace::new_memory(AddressSpaceCacheable::NotCacheable, true, first, last, None);
    device("_SB_.PCI0", "PNP0A03", vec![&AddressSpace::new_bus_number(0u16, 0), &memory], Some(&routing))
}

fn dsdt() -> Sdt {
    let ports = |first, count| IO::new(first, first, 1, count);
    let edge = |irq: u8| Interrupt::new(true, true, false, false, irq.into());
    let objects = [
        pci_bus(),
        device("_SB_.KBD_", "PNP0303", vec![&ports(0x60, 1), &ports(0x64, 1), &edge(KEYBOARD_IRQ)], None),
        device("_SB_.COM1", "PNP0501", vec![&ports(0x3f8, 8), &edge(SERIAL_IRQ)], None),
        device("_SB_.RTC_", "PNP0B00", vec![&ports(0x70, 2), &edge(CLOCK_IRQ)], None),
        bytes_of(&Name::new("_S5_".into(), &Package::new(vec![&ZERO, &ZERO]))),
    ];
    table(b"DSDT", 2, &objects.concat())
}

pub(super) fn tables(cpus: u8) -> Vec<Segment<'static>> {
    let xsdt = table(b"XSDT", 1, [FADT_ADDRESS, MADT_ADDRESS].map(u64::to_le_bytes).as_flattened());
    let tables: [(u64, &dyn Aml); 6] = [
        (ROOT_POINTER, &Rsdp::new(OEM, XSDT_ADDRESS)),
        (FACS_ADDRESS, &FACS::new()),
        (XSDT_ADDRESS, &xsdt),
        (FADT_ADDRESS, &fadt()),
        (MADT_ADDRESS, &madt(cpus)),
        (DSDT_ADDRESS, &dsdt()),
    ];
    tables.map(|(address, table)| Segment { address, bytes: bytes_of(table).into() }).into()
}
