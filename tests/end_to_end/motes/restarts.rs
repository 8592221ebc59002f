//! Bootloaders, fuses, and the report of each restart.

use serde_json::json;

use super::lab::{built, list, record, record_topology};
use crate::support::holds;

#[test]
fn a_bootloader_reads_the_flash_in_both_ways_and_starts_the_firmware() {
    let folder = built("loader", "-Wl,-Ttext=0x1f000");
    folder.write("flash.bin", "boot");
    let machine = "--firmware example:sense --flash flash.bin --for 300ms";
    let outcome = record(&folder, &format!("{machine} --bootloader loader.elf"));
    assert!(outcome.stdout.starts_with("bootbootlight") && !outcome.stderr.contains("restart"), "{outcome}");
    // Without BOOTRST it is passed over.
    assert!(
        record(&folder, &format!("{machine} --bootloader loader.elf --fuses high=0xdb")).stdout.starts_with("light")
    );
    let topology =
        "bootloader = 'loader.elf'\nfuses = { high = 0xdb }\n[[mote]]\n[[mote]]\nboot = '0s'\nfuses = { high = 0xda }";
    let printed = record_topology(&folder, topology, machine).stdout;
    assert!(printed.contains("[0] light") && printed.contains("[1] bootboot"), "{printed}");

    folder.run(&format!("run {machine} --bootloader example:blink")).fails_with(&["starts at 0x0", "-Ttext"]);
    folder.run("run --firmware loader.elf --bootloader loader.elf").fails_with(&["leaves the boot section free"]);
    folder.run(&format!("run {machine} --fuses high=216")).fails_with(&["hexadecimal"]);
}

#[test]
fn each_restart_is_reported_with_its_cause() {
    let folder = built("restarts", "");
    let steps = ["send \"n\"", "send \"w\"", "send \"i\"", "reboot 0", "send \"n\""];
    folder.write("script", steps.map(|step| format!("sleep 5ms\n{step}\nsleep 25ms\n")).concat());
    let causes =
        ["it jumped to address 0", "its watchdog expired", "interrupt 10 has no handler", "an event rebooted it"];
    let recorded = record(&folder, "--firmware restarts.elf --script script --checkpoint-every 7ms");
    for outcome in [recorded, folder.run("replay run.rec").exits(0)] {
        causes
            .iter()
            .fold(outcome, |outcome, cause| outcome.remarks(cause))
            .remarks("mote 0 restarted 2 times from 0.005");
    }
    for engine in ["jit", "interpreter"] {
        let restarts =
            list(&folder, &format!("run --firmware restarts.elf --script script --engine {engine}"), "restarts");
        let expected = [
            json!({"cause": "watchdog", "count": 1}),
            json!({"cause": "reboot", "count": 1}),
            json!({"cause": "unhandled-interrupt", "vector": 10, "count": 1}),
            json!({"cause": "jump-to-zero", "count": 2, "mote": 0}),
        ];
        assert!(
            restarts.len() == 4 && restarts.iter().zip(&expected).all(|(it, pattern)| holds(it, pattern)),
            "{restarts:#?}"
        );
    }
}
