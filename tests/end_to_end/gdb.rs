//! Real gdb, driven against recordings.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use crate::support::{Folder, Outcome, SYSEMU};

const CORRUPTS: &str = "ledger.entries[index] = amount; /* corrupts */";
const CRASHES: &str = "*ledger.sum = 1; /* crashes */";
const LOGIN: &str =
    "wait \"login: \"\ntype \"alice\\n\"\nwait \"Password: \"\nmark asked\ntype \"hunter2\\n\"\nwait \"$ \"\n";

fn compile(folder: &Folder, compiler: &str, name: &str, options: &str) {
    folder.build(&format!("{compiler} -g {options}"), &format!("gdb/{name}.c"), name);
}

fn batch<'a>(commands: &[&'a str]) -> Vec<&'a str> {
    ["-batch", "-nx"].into_iter().chain(commands.iter().flat_map(|command| ["-ex", command])).collect()
}

/// `sysemu debug OPTIONS`, with gdb running `commands`.
pub fn debug(folder: &Folder, options: &str, commands: &[&str]) -> Outcome {
    let own = ["debug"].into_iter().chain(options.split_whitespace()).chain(["--"]);
    folder.sysemu(&own.chain(batch(commands)).collect::<Vec<_>>())
}

pub fn gdb(folder: &Folder, files: &[&str], commands: &[&str]) -> Outcome {
    folder.command("gdb").args(batch(commands)).args(files).output().unwrap().into()
}

#[track_caller]
fn assert_in_order(mut rest: &str, parts: &[&str], outcome: &Outcome) {
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is not next: {outcome}")).1;
    }
}

#[track_caller]
pub fn prints_in_order(outcome: Outcome, parts: &[&str]) -> Outcome {
    assert_in_order(&outcome.stdout, parts, &outcome);
    outcome
}

/// gdb writes the answers to monitor commands on standard error.
#[track_caller]
fn answers_in_order(outcome: Outcome, parts: &[&str]) -> Outcome {
    assert_in_order(&outcome.stderr, parts, &outcome);
    outcome
}

fn crashed_kernel(spin: u64) -> Folder {
    let folder = Folder::new();
    compile(&folder, "x86_64-linux-gnu-gcc", "kernel", &format!("-nostdlib -static -fno-pie -DSPIN={spin}"));
    folder.run("record --kernel kernel --memory 16M --checkpoint-every 5ms").exits(0);
    folder
}

#[test]
fn a_watchpoint_leads_back_from_a_kernels_crash() {
    let folder = crashed_kernel(5_000_000);
    let commands =
        ["watch -l ledger.sum", "reverse-continue", "print index", "reverse-finish", "continue", "print ledger.sum"];
    let expected =
        [CRASHES, "New value = (int *) 0x4", CORRUPTS, "$1 = 4", "record(index, amount);", "$2 = (int *) 0xdead000000"];
    prints_in_order(debug(&folder, "", &commands).exits(0), &expected);

    folder.run("dump --core core").exits(0);
    prints_in_order(
        gdb(&folder, &["kernel", "core"], &["backtrace", "print ledger.sum"]),
        &["settle ()", "main ()", "0xdead000000"],
    );
}

#[test]
fn a_watchpoint_leads_back_from_a_motes_panic() {
    let folder = Folder::new();
    compile(&folder, "avr-gcc", "mote", "-mmcu=atmega128");
    folder.run("record --board micaz --firmware mote --motes 2").exits(0);
    let back = ["backtrace", "watch victim", "reverse-continue", "delete", "watch -l ledger.sum", "reverse-continue"];
    let steps = ["print index", "delete", "reverse-finish", "set $here = $pc", "stepi 9", "reverse-stepi 9"];
    let scratch = ["print $pc == $here", "set var total = 5", "print total", "stepi", "print total"];
    let expected =
        ["in panic", CRASHES, "<victim>", CORRUPTS, "$1 = 4", "record(index, amount);", "$2 = 1", "$3 = 5", "$4 = 0"];
    prints_in_order(debug(&folder, "--mote 1", &[&back[..], &steps, &scratch].concat()).exits(0), &expected);
}

#[test]
fn stepping_back_replays_little_however_far_the_checkpoint_is() {
    let folder = Folder::new();
    compile(&folder, "x86_64-linux-gnu-gcc", "kernel", "-nostdlib -static -fno-pie -DSPIN=10000000");
    folder.run("record --kernel kernel --memory 16M --checkpoint-every 1s").exits(0);
    let commands = ["monitor stats", "reverse-stepi", "monitor stats", "reverse-stepi 100", "monitor stats"];
    let outcome = debug(&folder, "", &commands).exits(0);
    let count = |line: &str| line.strip_prefix("Replayed ")?.split(' ').next()?.replace(',', "").parse::<u64>().ok();
    let [opening, first, all] = outcome.stderr.lines().filter_map(count).collect::<Vec<_>>()[..] else {
        panic!("{outcome}")
    };
    assert!(opening > 10_000_000 && first - opening < 50_000 && all - first < 100 * 50_000, "{outcome}");
}

#[test]
fn stock_gdb_steps_both_ways_through_a_pipe() {
    let folder = crashed_kernel(10);
    let connect = format!("target remote | '{SYSEMU}' replay --gdb -");
    let forward = ["reverse-stepi", "break record", "continue", "continue", "continue", "set $here = $pc", "stepi 9"];
    let back = ["reverse-stepi 9", "print $pc == $here", "reverse-continue", "delete", "rwatch ledger.sum", "continue"];
    let scratch = ["set var total = 5", "set $rax = 5", "print total + $rax", "delete", "continue", "print total"];
    let outcome = gdb(&folder, &[], &[&[&*connect], &forward[..], &back, &scratch].concat());
    let edge = "No more reverse-execution history";
    prints_in_order(outcome, &[edge, "(index=2,", "$1 = 1", "(index=1,", CRASHES, "$2 = 10", edge, "$3 = 0"]);
}

/// Sends a packet and then `more`, without waiting, and gives the reply.
fn ask(server: &mut Child, packet: &str, more: &str) -> String {
    let sum = packet.bytes().fold(0, u8::wrapping_add);
    server.stdin.as_mut().unwrap().write_all(format!("${packet}#{sum:02x}{more}").as_bytes()).unwrap();
    // A larger buffer would take the start of the next reply with it.
    let mut bytes = BufReader::with_capacity(1, server.stdout.as_mut().unwrap()).bytes().map(Result::unwrap);
    bytes.find(|&byte| byte == b'$');
    bytes.take_while(|&byte| byte != b'#').map(char::from).collect()
}

#[test]
fn ctrl_c_stops_either_direction() {
    let folder = crashed_kernel(20_000_000);
    let mut command = folder.command(SYSEMU);
    let mut server =
        command.args(["replay", "--gdb", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(ask(&mut server, "Z0,0,1", ""), "OK");
    for packet in ["vCont;c", "vCont;c", "bc"] {
        let reply = ask(&mut server, packet, "\x03");
        assert!(reply.starts_with("T02"), "{packet} ended with {reply}, not with SIGINT");
    }
    drop(server.stdin.take());
    assert!(server.wait().unwrap().success());
}

#[test]
fn monitor_commands_tell_time_and_taint() {
    let folder = Folder::new();
    folder.write("script", LOGIN);
    folder.run("record --guest tiny --taint keyboard --script script").exits(0);
    let taint = "eval \"monitor taint %p 8\", &password_copy";
    let commands = [
        taint,
        "eval \"monitor why %p\", &password_copy",
        "monitor marks",
        "goto asked",
        taint,
        "monitor goto 9h",
        "monitor tiem",
    ];
    let expected = [
        "+7: keyboard",
        "+1: clean",
        "is tainted",
        "line_buffer",
        "asked",
        "At 0.",
        "+8: clean",
        "past the end",
        "not a monitor command",
    ];
    answers_in_order(debug(&folder, "", &commands).exits(0), &expected);
    debug(&folder, "", &["set $last = $pc", "monitor goto 100", "print $pc != $last"]).prints("$1 = 1");
    let connect = format!("target remote | '{SYSEMU}' replay --gdb - --taint typed=keyboard");
    answers_in_order(gdb(&folder, &[], &[&connect, "monitor goto end", taint]), &["register-cache", "+7: typed"]);
    let around_birth = ["output *(char *) &password_copy", "stepi", "output *(char *) &password_copy"];
    prints_in_order(debug(&folder, "--born password_copy", &around_birth), &["0 '\\000'", "104 'h'"]);
}

#[test]
fn a_port_serves_one_gdb() {
    let folder = crashed_kernel(10);
    let mut server =
        folder.command(SYSEMU).args(["replay", "--gdb", "localhost:0"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut remarks = BufReader::new(server.stderr.take().unwrap()).lines();
    let advice = remarks.next().unwrap().unwrap();
    gdb(&folder, &[], &[advice.split_once("In gdb: ").unwrap().1, "break settle", "continue"]).prints(CRASHES);
    assert!(server.wait().unwrap().success());
}

#[test]
fn mistakes_are_named() {
    let folder = crashed_kernel(10);
    folder.run("debug --pid 1").fails_with(&["one process: the guest is not Linux\n"]);
    folder.run("debug --debugger no-such-gdb").fails_with(&["no-such-gdb", "install"]);
    folder.run("replay --gdb kernel").fails_with(&["cannot listen on kernel"]);
    folder.run("replay --pid 1").fails_with(&["add --gdb"]);
    folder.run("dump --ram ram --pid 1").fails_with(&["add --core"]);
    assert!(folder.path("kernel").exists());
}

#[test]
fn linux_and_one_of_its_processes() {
    let folder = Folder::new();
    compile(&folder, "gcc", "process", "-pthread");
    let program = folder.path("process").display().to_string();
    folder.write("script", format!("wait \"# \"\ntype \"{program}\\n\"\nwait \"Segmentation fault\"\n"));
    folder.sysemu(&["record", "--include", &program, "--script", "script"]).exits(0);

    // From the crash, back into a thread that has ended since.
    let commands = ["watch -l ledger.sum", "reverse-continue", "backtrace", "info threads", "delete", "continue"];
    let expected = [CRASHES, CORRUPTS, "in clerk", "* 2", "SIGSEGV", CRASHES];
    prints_in_order(debug(&folder, "--process process", &commands).exits(0), &expected);

    // From its first instruction, into a library, and over a system call in both directions.
    let connect = format!("target remote | '{SYSEMU}' replay --gdb - --process process");
    let forward = ["reverse-stepi", "break main", "continue", "break write", "continue", "x/s $rsi", "set $here = $pc"];
    let steps = ["info symbol $pc", "delete", "stepi 30", "reverse-stepi 30", "print $pc == $here"];
    let back = ["tbreak puts", "reverse-continue", "reverse-finish"];
    let outcome = gdb(&folder, &[], &[&[&*connect], &forward[..], &steps, &back].concat());
    prints_in_order(
        outcome,
        &["No more reverse-execution history", "main ()", "\"settling", "libc.so.6", "$1 = 1", "puts(\"settling\")"],
    );

    // The kernel, by its own symbols and unwind tables.
    let commands =
        ["break force_sig_fault", "reverse-continue", "backtrace", "monitor backtrace", "reverse-finish", "x/i $pc"];
    let expected = ["in force_sig_fault", "in exc_page_fault", "in asm_exc_page_fault", "<force_sig_fault>"];
    prints_in_order(debug(&folder, "", &commands).exits(0), &expected).remarks(" settle (");

    folder.run("dump --core core --process process").exits(0);
    prints_in_order(
        gdb(&folder, &["process", "core"], &["print ledger.sum", "info sharedlibrary"]),
        &[CRASHES, "0xdead", "libc.so.6"],
    );
    folder.run("debug --process nobody").fails_with(&["no process named `nobody`"]);
}

#[test]
fn debug_opens_at_the_birth_of_an_audits_finding() {
    let folder = Folder::new();
    compile(&folder, "gcc", "keeper", "-O0");
    let report = folder.run("audit --json --secret opensesame -o audit.rec -- ./keeper").exits(1).json();
    let findings = report["findings"].as_array().unwrap();
    let kept = findings.iter().find(|finding| finding["owner"]["symbol"] == "kept").unwrap();
    let commands = ["backtrace", "print kept[0]", "stepi", "print kept[0]"];
    let outcome = debug(&folder, &format!("--born {}", kept["address"]), &commands).exits(0);
    prints_in_order(outcome, &["keep (", "in main", "$1 = 0", "$2 = 111 'o'"]);
    debug(&folder, &format!("t={}", kept["born"]), &[]).remarks("the code of keeper; for its symbols, add --pid");
}

#[test]
fn a_watchpoint_leads_back_in_a_32_bit_process() {
    let folder = Folder::new();
    compile(&folder, "gcc", "process", "-m32 -pthread");
    folder.run("audit -o crash.rec -- ./process").exits(3);
    let outcome = debug(&folder, "--process process", &["backtrace", "watch -l ledger.sum", "reverse-continue"]);
    prints_in_order(outcome.exits(0), &[CRASHES, "in main", "Old value = (int *) 0xdead", CORRUPTS]);
}
