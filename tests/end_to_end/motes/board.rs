//! One mote, and the parts on its board.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use super::lab::{built, fates, list, record, record_topology};
use crate::support::{Folder, SYSEMU};

#[test]
fn the_radio_does_what_drivers_need() {
    let folder = built("handshake", "");
    let topology = "firmware = 'handshake.elf'\n[[mote]]\n[[mote]]\nboot = '0s'";
    assert_eq!(record_topology(&folder, topology, "--for 1s").stdout, "[1] done\n[0] done\n");
    assert_eq!(
        fates(&folder),
        ["0: 1 filtered", "0: 1 delivered", "1: 0 delivered", "0: 1 delivered", "1: 0 delivered"]
    );
}

#[test]
fn the_crystals_agree_and_each_mote_has_its_own_serial_number() {
    let outcome = record_topology(&built("boot", ""), "firmware = 'boot.elf'\n[[mote]]\nid = 300", "--for 1s");
    assert_eq!(outcome.remarks("sleeps with interrupts disabled").stdout, "serial 300\ndone\n");
}

#[test]
fn eeprom_and_flash_carry_over_to_another_run() {
    let folder = built("storage", "-DUNROLLED");
    assert_eq!(record(&folder, "--firmware storage.elf --for 1s").stdout, "new, erased\ndone\n");
    folder.run("dump --eeprom saved.eep --flash flash.bin").exits(0);
    assert_eq!((folder.read("saved.eep").len(), folder.read("flash.bin").len()), (4096, 2048 * 264));
    assert!(folder.read("flash.bin")[3 * 264..].starts_with(b"the full key"));
    let again = record(&folder, "--firmware storage.elf --eeprom saved.eep --flash flash.bin --for 1s");
    assert_eq!(again.stdout, "old, the full key\ndone\n");
    folder.run("run --firmware storage.elf --eeprom flash.bin").fails_with(&["flash.bin", "0x1000 bytes of EEPROM"]);
}

#[test]
fn sensors_read_constants_and_series() {
    let folder = Folder::new();
    folder.write("day.csv", "time;light\r\n0;100\r\n0,4;200\r\n600ms;300\r\n");
    let topology = "firmware = 'example:sense'\nnoise = 0\nsensors = { light = 'day.csv' }\n\
                    [[mote]]\n[[mote]]\nboot = '10ms'\nsensors = { Light = 7 }";
    record_topology(&folder, topology, "--for 800ms");
    std::fs::remove_file(folder.path("day.csv")).unwrap();
    assert_eq!(folder.run("replay --mote 0").stdout, "light 100\nlight 200\nlight 300\n");
    assert_eq!(folder.run("replay --mote 1").stdout, "light 7\n".repeat(3));

    folder.write(
        "day.csv",
        b"Day one, 2024\r\n# row,time (ms),temperature (\xb0C),light\r\n1,0,20,100\r\n2,200,21,\r\n3,400,21,200\r\n",
    );
    assert_eq!(folder.run("run --topology net.toml --mote 0 --for 600ms").stdout, "light 100\nlight 200\n");

    folder.write("day.csv", "0,100\n1,1024\n");
    folder.run("run --topology net.toml").fails_with(&["day.csv", "line 2", "0 to 1023"]);
}

#[test]
fn the_seed_decides_write_times_and_noise_and_is_logged() {
    let folder = built("chance", "");
    let run = |seed: u64| record(&folder, &format!("--firmware chance.elf --sensor light=300 --seed {seed}")).stdout;
    let outputs = [1, 2, 3, 1].map(run);
    let numbers = outputs.each_ref().map(|text| text.split_whitespace().flat_map(str::parse).collect::<Vec<u32>>());
    for numbers in &numbers {
        // A real mote took 919,869 to 920,022 cycles. The program misses the first 16 or so of each write.
        assert!((19_500..19_900).contains(&numbers[0]), "{numbers:?}");
        assert!(numbers[1..].iter().all(|reading| (299..=301).contains(reading)), "{numbers:?}");
    }
    assert!(numbers[0][0] != numbers[1][0] && numbers[0][1..] != numbers[1][1..]);
    assert_eq!(outputs[0], outputs[3]);
    assert_eq!(list(&folder, "info --inputs", "inputs")[0]["kind"], "entropy");

    assert_eq!(folder.run("run --from run.rec t=1us").exits(0).stdout, outputs[0]);
    assert_eq!(folder.run("record --from run.rec t=1us --seed 2 -o other.rec").exits(0).stdout, outputs[1]);
    folder.run("replay other.rec --verify").exits(0);
}

#[test]
fn the_waveform_shows_the_leds() {
    let folder = Folder::new();
    record(&folder, "--firmware example:blink --for 1.1s");
    folder.run("dump --vcd pins.vcd").exits(0);
    let vcd = folder.text("pins.vcd");
    assert!(vcd.contains("$var wire 1 0PA2 PA2_red_led_n $end"));
    let (mut milliseconds, mut changes) = (0, Vec::new());
    for line in vcd.lines() {
        milliseconds = line.strip_prefix('#').map_or(milliseconds, |time| time.parse::<u64>().unwrap() / 1_000_000);
        changes.extend(line.strip_suffix("0PA2").map(|level| (milliseconds, level)));
    }
    changes.retain(|&(milliseconds, _)| milliseconds > 0);
    assert_eq!(changes, [(250, "0"), (500, "1"), (750, "0"), (1000, "1")]);
}

#[test]
fn energy_follows_from_each_parts_current() {
    let folder = Folder::new();
    let topology = "[[mote]]\nfirmware = 'example:blink'\n[[mote]]\nfirmware = 'example:receive'\nboot = '1s'";
    record_topology(&folder, topology, "--for 4s");
    let motes = list(&folder, "analyze energy", "motes");
    // Each LED is lit for half of the time.
    let milliamperes_by_seconds =
        [(0, "cpu", 0.2433 * 4.0), (0, "leds", 3.0 * 2.2 * 2.0), (1, "cpu", 3.3433 * 3.0), (1, "radio", 18.8 * 3.0)];
    for (mote, part, charge) in milliamperes_by_seconds {
        let joules = motes[mote]["parts"][part].as_f64().unwrap();
        assert!((joules / (3.0 * charge / 1000.0) - 1.0).abs() < 0.01, "{part} of mote {mote}: {joules}");
    }
    folder.run("analyze energy --mote 1 t=2s").exits(0).prints("radio").prints(" 0.056");
}

#[test]
fn the_sensor_board_draws_current_only_while_it_is_powered() {
    let folder = built("restarts", "");
    folder.write("script", "sleep 50ms\nsend \"p\"\nsleep 500ms\nsend \"x\"\nsleep 50ms");
    record(&folder, "--firmware restarts.elf --script script");
    let joules = list(&folder, "analyze energy", "motes")[0]["parts"]["sensors"].as_f64().unwrap();
    assert!((joules / (3.0 * 0.0007 * 0.5) - 1.0).abs() < 0.01, "{joules}");
}

#[test]
fn tinyos_frames_are_decoded_and_all_else_is_left_alone() {
    let folder = built("frames", "");
    let decoded = "~Early\nmessage 0x93 from 7 to 65535, group 0x22: 7e 0a 7d\none\ntwo\nacknowledgement 5\n~Ebad";
    for printed in [record(&folder, "--firmware frames.elf").stdout, folder.run("replay run.rec").stdout] {
        assert!(printed.starts_with(decoded) && printed.trim_end().ends_with("~\nlast ~E"), "{printed:?}");
    }
    record(&folder, "--firmware frames.elf --motes 2").prints("[1] one\n").prints("[0] two\n");
    folder.run("replay run.rec --mote 1").exits(0).prints("~Early~E\0");
}

#[test]
fn a_script_talks_to_a_mote_and_a_reset_is_remarked_on() {
    let folder = built("echo", "");
    folder.write("script", "wait \"ready\"\nsend \"hello\\n\"\nwait \"heard hello\"\nsend \"!\\n\"\nwait \"again\\n\"");
    record(&folder, "--firmware echo.elf --script script")
        .remarks("mote 0 restarted at 0.0")
        .remarks("its watchdog expired");
}

/// Attaches the UART, and converses through what `open` makes of its announced place.
fn converse<T: Read + Write>(uart: &str, open: impl FnOnce(&str) -> T) {
    let folder = built("echo", "");
    let mut command = folder.command(SYSEMU);
    command.args(["record", "--firmware", "echo.elf", "--for", "60s", "--uart", uart]).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut remarks = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut line = BufReader::new(open(remarks.next().unwrap().unwrap().rsplit(' ').next().unwrap()));
    line.get_mut().write_all(b"hello\n").unwrap();
    assert!(line.by_ref().lines().any(|text| text.unwrap() == "heard hello"));
    line.get_mut().write_all(b".\n").unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(folder.run("replay").stdout, "ready\nheard hello\ndone\n");
    folder.run("replay --verify").exits(0);
}

#[test]
fn the_uart_attaches_to_a_tcp_port() {
    converse("tcp:0", |address| {
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        TcpStream::connect(address).unwrap()
    });
}

#[test]
fn the_uart_attaches_to_a_pseudo_terminal() {
    converse("pty", |path| File::options().read(true).write(true).open(path).unwrap());
}
