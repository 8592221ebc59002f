//! What the guest sees of the host, and what it cannot.

use std::path::Path;

use crate::support::{Folder, SYSEMU};

/// Runs a command in the ready guest's shell, and returns all that the console shows.
fn in_guest(folder: &Folder, options: &str, command: &str) -> String {
    folder.write("script", format!("wait \"# \"\nsend \"{command}; echo end$((1+1))\\n\"\nwait \"end2\""));
    folder.run(&format!("record --force -o run.rec --console serial --script script {options}")).exits(0).stdout
}

#[test]
fn the_guest_reads_only_what_is_shared_and_changes_nothing() {
    let folder = Folder::new();
    folder.shell(
        "mkdir shared; echo visible > shared/file; echo hidden > private; head -c 8M /dev/urandom > shared/unread
        ln -s ../private shared/relative; ln -s $PWD/private shared/absolute; ln -s .. shared/up",
    );
    let read = "cat shared/file shared/relative shared/absolute shared/up/private shared/../private /etc/shadow";
    let again = "mkdir /m; mount -t virtiofs host /m; cat /m$PWD/private /m$PWD/shared/../private";
    let write = "echo x > /m$PWD/shared/file; echo changed | tr a-z A-Z > shared/file; cat shared/file; rm shared/up";
    let shown = in_guest(&folder, "--include shared", &format!("{read}; {again}; {write}"));
    assert!(["visible", "CHANGED", "Read-only"].iter().all(|text| shown.contains(text)), "{shown}");
    assert!(!shown.contains("hidden") && shown.matches("No such file").count() == 7, "{shown}");
    assert_eq!(folder.shell("cat shared/up/shared/file"), "visible\n");

    assert!(folder.run("info --json").json()["log_bytes"].as_u64() < Some(1 << 20));
    folder.shell("rm -r shared");
    folder.run("replay --verify").exits(0);
}

#[test]
fn a_folder_below_an_unreadable_one_can_be_included() {
    let folder = Folder::new();
    folder.write("script", "wait \"# \"\nsend \"cat home/shared/file\\n\"\nwait \"visible\" 1s");
    // Root reads any folder, until it gives up the capabilities for that.
    folder.shell(&format!(
        r#"mkdir -p home/shared; echo visible > home/shared/file; chmod 311 home; trap 'chmod 755 home' EXIT
        [ "$(id -u)" = 0 ] && plainly="setpriv --bounding-set=-dac_override,-dac_read_search" || plainly=
        $plainly test ! -r home
        $plainly '{SYSEMU}' run --console serial --script script --include home/shared"#
    ));
}

#[test]
fn the_guest_knows_the_users_and_groups_of_the_host() {
    let folder = Folder::new();
    let sums = folder.shell("cat /etc/passwd /etc/group | md5sum");
    assert!(in_guest(&folder, "", "cat /etc/passwd /etc/group | md5sum").contains(sums.trim()));
}

#[test]
fn a_sysroot_takes_the_place_of_the_system_folders() {
    let folder = Folder::new();
    folder.shell("mkdir -p root/etc root/usr; echo elsewhere > root/etc/origin; ln -s /usr/bin/perl root/usr/link");
    let shown = in_guest(&folder, "--sysroot root", "cat /etc/origin /usr/link /usr/bin/perl");
    assert!(shown.contains("elsewhere") && shown.matches("No such file").count() == 2, "{shown}");
}

#[test]
fn a_shared_program_runs_even_if_it_is_larger_than_memory() {
    let folder = Folder::new();
    let program = folder.compile("dead-store.c", false);
    folder.shell("truncate -s 300M dead-store");
    folder.run("audit -- ./dead-store").fails_with(&["--memory"]);
    let audit = folder.audit(&program, &["--include", "dead-store"], &[]);
    audit.assert_verdict("leak");
    audit.outcome.remarks("too large to bring its symbols");
}

#[test]
fn a_program_that_misses_a_host_file_is_told_how_to_get_it() {
    let folder = Folder::new();
    folder.write("ask.sh", "read password");
    let audit = |options| folder.audit(Path::new("/bin/sh"), options, &["ask.sh"]);
    audit(&[]).outcome.exits(3).remarks("/ask.sh,").remarks("which the guest does not see");
    let found = audit(&["--include", "ask.sh"]);
    assert!(found.report["verdict"] != "inconclusive" && !found.outcome.stderr.contains("--include"), "{found}");
}
