//! `sysemu trace`

use serde_json::Value;
use sysemu_emissions::CLOCK_HZ;
use sysemu_fuzz::quick_or_long;

use super::lab::list;
use crate::support::{Folder, Outcome, ROOT};

/// The six kinds of program, and whether each needs a neighbour that broadcasts.
const PROGRAMS: [(&str, bool); 6] = [
    ("blink", false),
    ("sense", false),
    ("scheduler", false),
    ("broadcast", false),
    ("receive", true),
    ("forward", true),
];

fn seconds() -> u32 {
    quick_or_long(1, 10)
}

/// Builds one of the sparse tracer's test programs over the examples' drivers.
fn build(folder: &Folder, name: &str) -> String {
    let (drivers, output) = (format!("{ROOT}/images/firmware"), format!("{name}.elf"));
    let mut gcc = folder.command("avr-gcc");
    gcc.args(["-mmcu=atmega128", "-Os", "-nostartfiles", "-ffunction-sections", "-Wl,--gc-sections", "-I", &drivers]);
    gcc.args(["start.S", "mote.c", "radio.c"].map(|file| format!("{drivers}/{file}")));
    gcc.args([&format!("{ROOT}/analysis/sparse/tests/firmware/{name}.c"), "-o", &output]);
    Outcome::from(gcc.output().unwrap()).exits(0);
    output
}

/// Records `firmware` as mote 1.
fn record(folder: &Folder, firmware: &str, neighbour: Option<&str>) {
    record_for(folder, firmware, neighbour, seconds());
}

fn record_for(folder: &Folder, firmware: &str, neighbour: Option<&str>, seconds: u32) {
    let motes = [(1, firmware)].into_iter().chain(neighbour.map(|it| (0, it)));
    let mote = |(id, firmware)| format!("[[mote]]\nid = {id}\nfirmware = \"{firmware}\"\nboot = \"0s\"\n");
    folder.write("network.toml", motes.map(mote).collect::<String>());
    folder.run(&format!("record --board micaz --topology network.toml --for {seconds}s -o run.rec --force")).exits(0);
}

/// Reconstructs in a folder that holds nothing but the firmware and the flash.
fn reconstruct(folder: &Folder, options: &str) -> (Outcome, Folder) {
    folder.run("dump --mote 1 --flash flash.bin --force").exits(0);
    let apart = Folder::new();
    ["traced.elf", "flash.bin"].iter().for_each(|name| apart.write(name, folder.read(name)));
    (apart.run(&format!("trace reconstruct traced.elf flash.bin {options}")), apart)
}

/// The percentage of the time that mote 1 was awake, and the milliwatts that it drew.
fn cost(folder: &Folder, seconds: u32) -> (f64, f64) {
    let rate = |analysis, field: &str| {
        let report = folder.run(&format!("analyze {analysis} --mote 1 --json")).exits(0).json();
        report[field].as_f64().unwrap() / f64::from(seconds)
    };
    (rate("profile", "cycles") / CLOCK_HZ * 100.0, rate("energy", "joules") * 1e3)
}

/// What tracing costs one of the programs.
struct Overheads {
    /// The reports of `trace instrument` and `trace reconstruct`.
    made: Value,
    result: Value,
    /// Bytes of trace a second.
    rate: u64,
    /// The [`cost`] without tracing, and with it.
    costs: [(f64, f64); 2],
}

fn overheads(name: &str, listens: bool, options: &str, seconds: u32) -> Overheads {
    let (folder, neighbour) = (Folder::new(), listens.then_some("example:broadcast"));
    let original = if name == "scheduler" { build(&folder, name) } else { format!("example:{name}") };
    let made = folder.run(&format!("trace instrument {original} -o traced.elf {options} --json")).exits(0).json();
    let costs = [&original, "traced.elf"].map(|firmware| {
        record_for(&folder, firmware, neighbour, seconds);
        cost(&folder, seconds)
    });
    let result = reconstruct(&folder, "--json").0.exits(0).json();
    Overheads { rate: result["trace_bytes"].as_u64().unwrap() / u64::from(seconds), made, result, costs }
}

/// With `--nocapture` and as a long test, it prints the table in docs/sparse-tracing.md.
#[test]
fn overheads_of_the_six_programs() {
    for (name, listens) in PROGRAMS {
        let Overheads { made, result, rate, costs } = overheads(name, listens, "--method counts", seconds());
        let [(awake, power), (traced_awake, traced_power)] = costs;
        let [blocks, before, after, ram] =
            ["blocks", "original_flash_bytes", "flash_bytes", "ram_bytes"].map(|it| &made[it]);
        print!("| {name} | {blocks} | {} | {before} → {after} | {ram} | {rate} ", result["instructions"]);
        println!("| {awake:.3} → {traced_awake:.1} | {power:.1} → {traced_power:.1} |");
        assert!(result["exact"] == true && result["interrupts"].as_u64() >= Some(3), "{name}: {result}");
        assert!(rate < 4000 && traced_awake < 60.0 && traced_power < power + 40.0, "{name}");
    }
}

/// With `--nocapture`, it prints the other table there.
#[test]
fn overheads_of_a_log_of_branches() {
    for (name, listens) in PROGRAMS {
        let Overheads { made, result, rate, costs } = overheads(name, listens, "", 10);
        let [(awake, power), (traced_awake, traced_power)] = costs;
        print!("| {name} | {} → {} | {rate} ", made["original_flash_bytes"], made["flash_bytes"]);
        println!("| {awake:.3} → {traced_awake:.2} | {power:.1} → {traced_power:.1} |");
        assert!(result["interrupts"].as_u64() >= Some(35) && (awake >= 1.0 || traced_awake < 3.0), "{name}: {result}");
        assert!(!["blink", "sense"].contains(&name) || rate * 3600 < 512 << 10, "{name}");
    }
}

#[test]
fn the_logging_that_is_asked_for_decides_the_next_run() {
    let folder = Folder::new();
    let attempt = |options: &str| {
        folder
            .run(&format!("trace instrument {} -o traced.elf --method counts {options}", build(&folder, "branches")))
            .exits(0);
        record(&folder, "traced.elf", None);
        let (outcome, apart) = reconstruct(&folder, "-o path.txt");
        (outcome, apart.text("path.txt"))
    };
    let (first, open_path) = attempt("");
    let advice = first.exits(3).prints("More than one path fits around main+").stdout;
    let (second, path) = attempt(&advice[advice.find("--log").unwrap()..]);
    second.exits(0).prints("Exact");
    assert!(open_path.contains(" ?\n") && !path.contains('?'));
    record(&folder, "branches.elf", None);
    // All but the last `sleep`.
    assert_eq!(folder.run("info --json").json()["instructions"], path.lines().count() + 1);
}

#[test]
fn the_graph_lists_paths_and_bad_requests_name_their_remedy() {
    let folder = Folder::new();
    let graph =
        folder.run("trace graph example:blink --from main --to toggle_leds --dot blink.dot --json").exits(0).json();
    let passes_wait = |path: &Value| list(path, "blocks").iter().any(|block| block["function"] == "wait_for_tick");
    assert!(!list(&graph, "loops").is_empty() && list(&graph, "paths").iter().all(passes_wait));
    assert!(folder.read("blink.dot").starts_with(b"digraph"));
    folder.run("trace graph example:blink --from toggle_leds --to main").exits(0).prints("No path leads there");
    for (places, named) in [("--from main+1 --to toggle_leds", "main+0x1"), ("--from main --to 0x1f000", "0x1f000")] {
        folder.run(&format!("trace graph example:blink {places}")).fails_with(&["no instruction", named, "lists"]);
    }

    folder.run("trace instrument example:blink -o traced.elf --log absent").fails_with(&["no function `absent`"]);
    folder.run("trace instrument example:blink -o traced.elf --ram 0x10200").fails_with(&["cannot go at 0x10200"]);
    folder.run("trace instrument example:blink -o traced.elf").exits(0);
    folder.run("trace instrument traced.elf -o again.elf").fails_with(&["already instrumented"]);
    folder.write("flash.bin", [0xff; 528]);
    folder.run("trace reconstruct traced.elf flash.bin").fails_with(&["holds no trace"]);
    folder.run("trace reconstruct example:blink flash.bin").fails_with(&["not instrumented"]);
}
