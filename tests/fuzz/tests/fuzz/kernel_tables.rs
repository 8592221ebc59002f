//! The tables that are read from a guest's RAM: kallsyms and BTF.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSection};
use sysemu_fuzz::{KALLSYMS_BASE, edgy, fuzz, kallsyms_samples, mutate, overwrite};
use sysemu_symbols::{Btf, Kallsyms};

const TYPES: &str = "
    typedef const volatile unsigned long word;
    enum state { RUNNING, STOPPED };
    struct list { struct list *next, *prev; };
    struct task {
        enum state state; word flags : 3; struct list tasks;
        union { struct { int pid; }; char name[4][4]; };
        int (*handler)(struct task *); char rest[];
    } first_task;";

#[test]
fn kallsyms_tables() {
    let samples = kallsyms_samples();
    for sample in &samples {
        assert_eq!(Kallsyms::find(sample).unwrap().symbols.address("f0299"), Some(KALLSYMS_BASE + 16 * 299));
    }
    fuzz(3000, |random| {
        let mut memory = samples[random.usize(..samples.len())].clone();
        let from = random.usize(..memory.len()) & !7;
        overwrite(random, &mut memory[from..]);
        let memory = if random.u8(..4) == 0 { mutate(random, &memory) } else { memory };
        let Some(Kallsyms { symbols, .. }) = Kallsyms::find(&memory) else { return false };
        for address in [KALLSYMS_BASE.wrapping_add(edgy(random)), edgy(random)] {
            assert!(symbols.containing(address).is_none_or(|symbol| symbol.address <= address));
        }
        true
    });
}

#[test]
fn btf() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("types.c"), TYPES).unwrap();
    let compiled = Command::new("gcc").args(["-gbtf", "-c", "types.c"]).current_dir(&folder).status();
    assert!(compiled.expect("scripts/setup installs gcc").success());
    let file = fs::read(folder.path().join("types.o")).unwrap();
    let sample = object::File::parse(&*file).unwrap().section_by_name(".BTF").unwrap().data().unwrap();
    let whole = Btf::parse(sample).unwrap();
    assert_eq!(whole.field(whole.structure("task").unwrap(), "pid").unwrap().offset, 24);

    fuzz(10_000, |random| {
        let Some(btf) = Btf::parse(&mutate(random, sample)) else { return false };
        let Some(task) = btf.structure("task") else { return false };
        let _ = (btf.constant("STOPPED"), btf.size(task), btf.field_at(task, random.u64(..64)));
        for name in ["flags", "tasks", "pid", "name", "handler", "absent"] {
            let Some(field) = btf.field(task, name) else { continue };
            assert_eq!(btf.size(field.type_id), Some(field.size));
            let _ = (btf.name(field.type_id), btf.target(field.type_id).map(|id| btf.field_at(id, edgy(random))));
        }
        true
    });
}
