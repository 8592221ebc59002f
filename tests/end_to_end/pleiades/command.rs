//! The command's options, outputs and errors.

use serde_json::json;

use super::lab::{chain, compiled, example, record};
use crate::support::{Folder, Outcome, ROOT, SYSEMU, holds};

const PROGRAM: &str = "#include \"pleiades.h\"
#include \"step.h\"
int nodelocal count;
sensor light = LIGHT;
int main(void)
{
\tnode n = node_with_id(1);
\tcount@n += STEP * SCALE + wait(light@n) / 1024;
\tprintf(\"%d\\n\", count@n);
}
";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("app.c", PROGRAM);
    folder.write("step.h", "#define STEP 3\n#ifndef SCALE\n#define SCALE 1\n#endif\n");
    folder.write("net.toml", format!("firmware = \"app.elf\"\n{}", chain(2, 0.0)));
    folder
}

#[test]
fn gdb_and_findings_name_the_users_lines() {
    let folder = folder();
    folder.run("compile app.c --topology net.toml -o app.elf -D SCALE=2").exits(0).prints("Motes: 2;");
    assert_eq!(record(&folder, 0), "6\n");
    let remote = format!("target remote | {SYSEMU} replay run.rec --mote 1 --gdb -");
    let commands = [&remote, "break app.c:8", "continue", "print count", "break app.c:9", "continue", "print count"];
    let commands: Vec<_> = commands.into_iter().flat_map(|command| ["-ex", command]).collect();
    folder.tool("avr-gdb -batch -nx app.elf", &commands).prints("count@n += STEP").prints("$1 = 0").prints("$2 = 6");

    folder.run("record -o run.rec --force --topology net.toml --taint adc").exits(0);
    folder.run("query run.rec --mote 1 --where-tainted t=end").exits(0).prints("app.c:8");
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_firmware() {
    let folder = folder();
    folder.run("compile app.c --topology net.toml -o app.elf").exits(0);
    let clean = folder.read("app.elf");
    for name in ["app.c", "step.h"] {
        folder.write(name, format!("\u{feff}{}", folder.text(name).trim_end().replace('\n', "\r\n")));
    }
    folder.run("compile app.c --topology net.toml -o app.elf").exits(0);
    assert!(folder.read("app.elf") == clean);
}

#[test]
fn explain_lists_the_nodecuts_and_emit_c_keeps_the_code() {
    let folder = Folder::new();
    folder.write("app.c", example("parking.c"));
    let report = folder.run("compile app.c --motes 3 --explain --emit-c made.c --json").exits(0).json();
    let locking = json!({"start": "app.c:23", "cfor": "app.c:21", "writes": ["is_free@n"], "write_locks": ["spot"]});
    assert!(report["nodecuts"].as_array().unwrap().iter().any(|it| holds(it, &locking)), "{report}");
    assert!(folder.text("made.c").contains("    spot = n;\n"));
}

#[test]
fn no_input_and_no_other_file_is_replaced() {
    let folder = folder();
    folder.write("notes.txt", "mine");
    folder.run("compile app.c --motes 2 -o notes.txt").fails_with(&["notes.txt exists", "--force"]);
    for input in ["app.c", "step.h", "net.toml"] {
        folder.run(&format!("compile app.c --topology net.toml --emit-c {input} --force")).fails_with(&["is an input"]);
    }
    assert_eq!(folder.text("app.c"), PROGRAM);
}

#[test]
fn errors_name_the_cause_and_the_remedy() {
    let folder = folder();
    let mut command = folder.command(SYSEMU);
    let output =
        command.args(["compile", "app.c", "--motes", "2", "-o", "app.elf"]).env("PATH", "/nonexistent").output();
    Outcome::from(output.unwrap()).fails_with(&["avr-gcc is not on PATH", "apt install gcc-avr"]);
    folder.run("compile app.c --motes 161 -o app.elf").fails_with(&["1 to 160 motes"]);
    folder.write("far.toml", chain(2, 0.0).replace("range = 15", "range = 5"));
    folder
        .run("compile app.c --topology far.toml -o app.elf")
        .fails_with(&["far.toml", "no path leads from mote 0 to mote 1"]);
    folder
        .run("compile app.c --motes 2 -o app.elf -D SCALE=n")
        .fails_with(&["app.c:8:18: `*` does not take `int` and `node`"]);
    assert!(!folder.path("app.elf").exists());
}

#[test]
fn a_program_that_cannot_fit_is_refused() {
    let folder = Folder::new();
    let on_stack =
        "int f(int i) { char big[3200]; sprintf(big, \"%d\", i); return big[i]; } int main(void) { return f(1); }";
    let in_data = "#include \"pleiades.h\"\nlong nodelocal log[2000]; int main(void) { log@node_with_id(0)[1] = 1; }";
    for (source, part) in [(on_stack, "of them for the stack"), (in_data, "`log` (8000)")] {
        folder.write("app.c", source);
        folder.run("compile app.c --motes 2 -o app.elf").fails_with(&["does not fit a mote", "4096", part]);
    }
}

#[test]
fn the_manuals_first_program_prints_what_the_manual_says() {
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/pleiades.md")).unwrap();
    let block = |language: &str| manual.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
    let output = record(&compiled(block("c"), block("toml"), ""), 0);
    assert!(!output.is_empty() && output.lines().all(|line| manual.contains(&format!("[0] {line}\n"))), "{output}");
}
