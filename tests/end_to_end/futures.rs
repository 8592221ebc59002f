//! `run --from` and `record --from`: another future for a recording.

use crate::support::Folder;

#[test]
fn a_pc_takes_other_input_from_a_mark_on() {
    let folder = Folder::new();
    folder.write("first", "wait \"login: \"\nmark asked\ntype \"alice\\n\"\nwait \"Password: \"\nmark late\n");
    folder.write("second", "type \"bob\\n\"\nwait \"Password: \"\n");
    folder.run("record --guest tiny --script first -o first.rec").exits(0);
    let original = folder.read("first.rec");

    folder.run("run --from first.rec t=asked --script second").exits(0).prints("bob");
    folder.run("record --from first.rec t=asked --script second -o second.rec").exits(0);
    folder.run("record --from first.rec t=asked --script second -o first.rec").fails_with(&["first.rec"]);
    assert_eq!(folder.read("first.rec"), original);

    std::fs::remove_file(folder.path("first.rec")).unwrap();
    folder.run("replay second.rec --verify").exits(0);
    let screen = folder.run("query second.rec --screen").exits(0).prints("login: bob");
    assert!(!screen.stdout.contains("alice"), "{screen}");
    let marks = &folder.run("info second.rec --json").json()["marks"];
    assert!(marks["asked"].is_number() && marks["late"].is_null(), "{marks}");
}

#[test]
fn a_network_goes_on_from_an_instruction_of_the_chosen_mote() {
    let folder = Folder::new();
    folder.build("avr-gcc -Os -mmcu=atmega128", "gdb/echo.c", "echo");
    folder.write("first", "sleep 10ms\nsend \"a\"\nwait \"A\"\nsleep 10ms\nmark between\nsend \"b\"\nwait \"B\"\n");
    folder.write("second", "send \"z\"\nwait \"Z\"\n");
    folder.run("record --board micaz --firmware echo --motes 2 --mote 1 --script first -o first.rec").exits(0);

    let between = &folder.run("query first.rec --read last t=between --mote 1 --json").exits(0).json();
    let count = between["instructions"].as_u64().unwrap();
    folder.run(&format!("record --from first.rec t={count} --mote 1 --script second -o second.rec")).exits(0);
    folder.run("replay second.rec --verify").exits(0);
    folder.run("replay second.rec --mote 1").exits(0).prints("AZ");

    folder.write("typed", "type \"z\"");
    folder.run("run --from first.rec --script typed").fails_with(&["typed, line 1", "no keyboard"]);
}
