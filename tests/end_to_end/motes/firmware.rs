//! The files that firmware comes in.

use super::lab::{built, record_topology};
use crate::support::{Folder, ROOT};

/// A folder with one program as ELF, Intel HEX and S-records.
fn in_each_format() -> Folder {
    let folder = built("sections", "-Wl,--section-start=.far=0x18000,--section-start=.boot=0x1e000");
    folder.shell("avr-objcopy -O ihex sections.elf sections.hex");
    folder.shell("avr-objcopy -O srec sections.elf sections.srec");
    folder
}

fn text(folder: &Folder, name: &str) -> String {
    folder.text(name).replace('\r', "")
}

#[test]
fn every_format_gives_flash_eeprom_and_fuses() {
    let folder = in_each_format();
    let output =
        |options: &str| folder.run(&format!("run --board micaz --for 1s --firmware {options}")).exits(0).stdout;
    assert_eq!(output("sections.elf"), "booted far stored done\n");
    for name in ["sections.hex", "sections.srec"] {
        let plain = text(&folder, name);
        let padded = format!("\u{feff}; a comment\n{}", plain.replace('\n', " \r\n\r\n"));
        for variant in [plain.to_lowercase(), plain.replace('\n', "\r"), padded, plain.trim_end().into()] {
            folder.write("variant", variant);
            assert_eq!(output("variant"), "booted far stored done\n", "{name}");
        }
    }
    folder.shell("avr-objcopy -O ihex -j .text -j .data -j .far sections.elf flash.hex");
    folder.shell("avr-objcopy -O ihex -j .eeprom --change-section-lma .eeprom=0 sections.elf data.eep");
    assert_eq!(output("flash.hex --eeprom data.eep"), "far stored done\n");
    folder.run("run --firmware flash.hex --motes 2 --for 1ms").exits(0).remarks("keeps the node ID");
}

#[test]
fn a_mote_without_symbols_does_not_borrow_its_neighbours() {
    let folder = in_each_format();
    let motes = "[[mote]]\nid = 0\nfirmware = \"sections.hex\"\n[[mote]]\nid = 1\nfirmware = \"example:leak\"";
    record_topology(&folder, motes, "--for 10ms");
    folder.run("query --read key --mote 1").exits(0);
    folder.run("query --read key --mote 0").fails_with(&["no symbol is called"]);
}

#[test]
fn damage_is_named_with_its_line() {
    let folder = in_each_format();
    let refuses = |contents: &[u8], expected: &[&str]| {
        folder.write("bad", contents);
        folder.run("record --firmware bad --for 1ms -o run.rec").fails_with(expected);
        assert!(!folder.path("run.rec").exists());
    };
    for name in ["sections.hex", "sections.srec"] {
        let lines: Vec<_> = text(&folder, name).lines().map(str::to_owned).collect();
        let with_third = |third: &str| [&lines[..2], &[third.to_owned()], &lines[3..]].concat().join("\n").into_bytes();
        refuses(&with_third(&lines[2].replacen("0C94", "0C95", 1)), &["bad: line 3", "checksum"]);
        refuses(&with_third(&lines[2][..lines[2].len() - 8]), &["line 3", "not as long"]);
        refuses(&with_third(&lines[2].replacen("0C94", "OC94", 1)), &["line 3", "hexadecimal"]);
        refuses(lines[..5].join("\n").as_bytes(), &["truncated"]);
    }
    refuses(&folder.read("sections.elf")[..300], &["damaged or truncated ELF"]);
    refuses(b"", &["empty"]);
    refuses(&[0x0c, 0x94, 0x46, 0x00], &["avr-objcopy -I binary"]);
}

#[test]
fn firmware_for_another_chip_is_refused() {
    let folder = Folder::new();
    let refuses =
        |name: &str, expected: &[&str]| folder.run(&format!("run --for 1ms --firmware {name}")).fails_with(expected);
    folder.write("idle.c", "int main(void) { for (;;); }");
    for (chip, top) in [("atmega328p", "0x8ff"), ("atmega1281", "0x21ff"), ("atmega2560", "0x21ff")] {
        folder.shell(&format!("avr-gcc -mmcu={chip} idle.c -o other.elf"));
        refuses("other.elf", &[chip, "-mmcu=atmega128"]);
        folder.shell("avr-objcopy -O ihex other.elf other.hex");
        refuses("other.hex", &["other.hex: line ", top, "-mmcu=atmega128"]);
    }
    folder.shell("avr-gcc -mmcu=atmega128 -Wl,--defsym=__stack=0x800800 idle.c -o own-stack.elf");
    folder.run("run --for 1ms --firmware own-stack.elf").exits(0);
    folder.shell("avr-gcc -mmcu=atmega128 -c idle.c");
    refuses("idle.o", &["link it"]);
    refuses("/bin/sh", &["X86_64"]);

    for (records, expected) in [
        (":0240000031404D\n:02FFFE000040C1", &["line 2", "MSP430"]),
        (":020000040800F2\n:020000000000FE", &["line 2", "0x8000000"]),
        (":020000040002F8\n:020000000000FE", &["line 2", "0x20000 bytes of flash"]),
    ] {
        folder.write("other.hex", records.to_owned() + "\n:00000001FF");
        refuses("other.hex", expected);
    }
}

#[test]
fn a_node_id_goes_where_each_operating_system_keeps_it() {
    let folder = Folder::new();
    let ending = "UCSR0B = _BV(TXEN0); UDR0 = ID; for (;;); }";
    for (declarations, id) in [
        (
            "volatile int TOS_NODE_ID = 1, ActiveMessageAddressC__addr = 1;",
            "(TOS_NODE_ID & ActiveMessageAddressC__addr)",
        ),
        ("int node_id; void node_id_restore(void) {}", "eeprom_read_word((void *)2) + eeprom_read_word(0) - 0xdead"),
    ] {
        folder.write(
            "os.c",
            format!("#include <avr/eeprom.h>\n{declarations} int main(void) {{ {}", ending.replace("ID", id)),
        );
        folder.shell("avr-gcc -mmcu=atmega128 -Os os.c -o os.elf");
        folder.write("net.toml", "[[mote]]\nid = 66\nfirmware = 'os.elf'");
        assert_eq!(folder.run("run --topology net.toml --for 10ms").stdout, "B");
    }
}

#[test]
fn the_built_examples_are_those_of_their_sources() {
    let (folder, sources) = (Folder::new(), format!("{ROOT}/images/firmware"));
    folder.tool("make -s -C", &[&sources, &format!("OUT={}", folder.path("").display())]).exits(0);
    for (name, _) in sysemu_images::EXAMPLE_FIRMWARE {
        let output =
            |firmware: String| folder.run(&format!("run --motes 2 --for 600ms --firmware {firmware}")).exits(0);
        let (built, fresh) = (output(format!("example:{name}")), output(format!("{name}.elf")));
        assert_eq!((built.stdout, built.stderr), (fresh.stdout, fresh.stderr), "run make in images/firmware");
    }
}
