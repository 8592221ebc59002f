//! The tables that are read from a guest's programs and from its RAM: ELF, DWARF, kallsyms, BTF and ORC.

use object::{Object, ObjectSection};
use sysemu_fuzz::{KALLSYMS_BASE, kallsyms_samples};
use sysemu_symbols::{Binary, Btf, FrameRegisters, Kallsyms, OrcFormat, OrcTable, RunningFrame, demangle, short_name};

use crate::Parser;
use crate::scratch::made_by;

pub const PARSERS: &[Parser] = &[
    Parser { name: "program", samples: programs, parse: program },
    Parser { name: "kallsyms", samples: || kallsyms_samples().into(), parse: kallsyms },
    Parser { name: "BTF", samples: || vec![btf_section()], parse: btf },
];

const SOURCE: &[u8] = include_bytes!("../samples/program.c");
const STACK: u64 = 0x7000;

fn programs() -> Vec<Vec<u8>> {
    let compilers = ["gcc -O0 -g", "gcc -O2 -g", "gcc -O2 -gdwarf-4", "avr-gcc -std=gnu11 -mmcu=atmega128 -Os -gstabs"];
    let flags = "-x c -nostdlib -Wl,-n,--build-id=none,-e,main,--unresolved-symbols=ignore-all -static in -o out";
    compilers.map(|compiler| made_by(&format!("{compiler} {flags}"), SOURCE)).into()
}

fn program(file: &[u8]) -> bool {
    let Ok(binary) = Binary::parse(file) else { return false };
    let (register, read) = (|_| Some(STACK), |address: u64| Some(address.wrapping_add(8)));
    _ = (binary.lines(), binary.atomic_variables(), binary.was_compiled_with("-O"));
    _ = (binary.function("mix"), binary.function("work"));
    for symbol in binary.symbols().iter().take(16) {
        _ = (short_name(&demangle(symbol.name)), binary.kind_of_static(symbol.address));
        _ = binary.resolved_slots(symbol.address);
        for address in [0, 20, 60].map(|offset| symbol.address.wrapping_add(offset)) {
            let registers = FrameRegisters::new(address, [STACK; 16]);
            _ = (binary.frames(address), binary.source_positions(address), binary.code_at(address));
            _ = binary.locals(address, &registers, &read);
            for name in ["value", "scale", "key", "total"] {
                _ = binary.variable(RunningFrame { address, bias: 0, register: &register, read: &read }, name);
            }
        }
    }
    true
}

fn kallsyms(memory: &[u8]) -> bool {
    let Some(Kallsyms { symbols, .. }) = Kallsyms::find(memory) else { return false };
    for address in [0, KALLSYMS_BASE, KALLSYMS_BASE + 1000, u64::MAX] {
        assert!(symbols.containing(address).is_none_or(|symbol| symbol.address <= address));
    }
    symbols.address("f0299") == Some(KALLSYMS_BASE + 16 * 299)
}

fn btf_section() -> Vec<u8> {
    let file = made_by("gcc -gbtf -x c -c in -o out", &[b"#define _Atomic\n", SOURCE].concat());
    object::File::parse(&*file).unwrap().section_by_name(".BTF").unwrap().data().unwrap().into()
}

fn btf(section: &[u8]) -> bool {
    let Some(btf) = Btf::parse(section) else { return false };
    // Any bytes will do for an ORC table, so the section's own serve.
    let read = |address: u64, bytes: &mut [u8]| {
        bytes.copy_from_slice(section.get(usize::try_from(address).ok()?..)?.get(..bytes.len())?);
        Some(())
    };
    for format in OrcFormat::candidates(&btf) {
        let table = OrcTable { instructions: 0, entries: 64, count: 16, format };
        _ = (table.lookup(1 << 20, read), table.entries(read));
    }
    btf.catalogue().for_each(drop);
    let Some(task) = btf.structure("task") else { return false };
    _ = (btf.constant("STOPPED"), btf.size(task), [0, 9, 30, u64::MAX].map(|offset| btf.field_at(task, offset)));
    for name in ["flags", "tasks", "pid", "name", "handler", "absent"] {
        let Some(field) = btf.field(task, name) else { continue };
        assert_eq!(btf.size(field.type_id), Some(field.size));
        _ = (btf.name(field.type_id), btf.is_pointer(field.type_id));
        _ = btf.target(field.type_id).map(|id| btf.field_at(id, 3));
    }
    btf.field(task, "pid").is_some_and(|pid| pid.offset == 24)
}
