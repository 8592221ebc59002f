use sysemu_linux::{Kernel, NotIntrospectable};

use crate::machine::Booted;

#[test]
fn kallsyms_read_before_the_boot_agree_with_proc() {
    for booted in Booted::each() {
        for words in booted.printed("@symbol") {
            assert_eq!(booted.kernel.symbols().address(words[2]), u64::from_str_radix(words[0], 16).ok(), "{words:?}");
        }
        assert_ne!(
            booted.kernel.symbols().address("_stext"),
            Some(0xffff_ffff_8100_0000),
            "KASLR did not move the kernel"
        );
    }
}

#[test]
fn processes_agree_with_proc() {
    for booted in Booted::each() {
        for words in booted.printed("@process") {
            let process = booted.guest().process(words[0].parse().unwrap()).unwrap();
            assert_eq!([format!("({})", process.name), process.parent_pid.to_string()], words[1..]);
            assert_eq!(process.is_kernel_thread, process.name == "kthreadd");
        }
        assert_eq!(booted.guest().arguments(&booted.process("busybox")), ["/layers/busybox", "sleep", "1000"]);
        assert_eq!(booted.guest().threads(&booted.process("hoarder")).len(), 2);
        assert_eq!(booted.guest().current().unwrap().process.name, "hoarder");
    }
}

#[test]
fn mappings_agree_with_proc() {
    for booted in Booted::each() {
        let lines = booted.printed("@map").into_iter().filter(|words| words.get(5) != Some(&"[vsyscall]"));
        let expected = lines
            .map(|words| format!("{} {:?}", words[..3].join(" "), words.get(5).filter(|path| path.starts_with('/'))));
        let found = booted.guest().mappings(&booted.process("busybox")).into_iter().map(|mapping| {
            let (start, end) = (mapping.addresses.start, mapping.addresses.end);
            format!("{start:08x}-{end:08x} {} {:08x} {:?}", mapping.permissions, mapping.offset, mapping.path)
        });
        assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_global_variable_is_read_by_name() {
    for booted in Booted::each() {
        let (guest, hoarder) = (booted.guest(), booted.process("hoarder"));
        let (address, size) = guest.symbol(&hoarder, "global_buffer").unwrap();
        assert_eq!(size, 64);
        assert!(guest.address_space(&hoarder).unwrap().text(address.0, size).starts_with("<<global>>"));
    }
}

#[test]
fn another_guest_is_not_taken_for_linux() {
    assert!(matches!(Kernel::find(sysemu_images::Kernel::tiny().elf()), Err(NotIntrospectable::NotLinux)));
}
