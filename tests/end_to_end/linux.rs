//! The main job: a password typed into an unmodified Debian kernel, and where it went.

use memchr::memmem;
use serde_json::{Value, json};
use sysemu_images::{Initramfs, LinuxGuest};

use crate::support::{Folder, cache, holds};

const PASSWORD: &str = "Tr0ub4dor-and-3";

const INIT: &str = r#"#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
exec </dev/tty1 >/dev/tty1 2>&1
sh -c 'read -s -p "Hidden: " password; echo holding; read line'
echo gone
read line
sh -c 'read -p "Shown: " password; echo holding; read line'
"#;

const SCRIPT: &str = r#"
taint off
wait "Hidden: "
taint on
type "Tr0ub4dor-and-3"
taint off
sleep 10ms
mark typed
type "\n"
wait "holding"
mark held
type "\n"
wait "gone"
mark gone
type "\n"
wait "Shown: "
taint on
type "Tr0ub4dor-and-3"
taint off
type "\n"
wait "holding"
mark echoed
"#;

fn findings(folder: &Folder, options: &str) -> Vec<Value> {
    let answer = folder.run(&format!("query --where-tainted --no-writers --json {options}")).exits(0).json();
    answer["findings"].as_array().unwrap().clone()
}

fn count(findings: &[Value], pattern: Value) -> usize {
    findings.iter().filter(|finding| holds(finding, &pattern)).count()
}

/// How often a plain search finds the password at `mark`, how often tagged, and how many bytes are tagged in all.
fn search(folder: &Folder, options: &str) -> (usize, usize, usize) {
    folder.run(&format!("dump --ram ram --shadow shadow --force {options}")).exits(0);
    let (ram, shadow) = (folder.read("ram"), folder.read("shadow"));
    assert_eq!((ram.len(), shadow.len()), (128 << 20, 128 << 20));
    let copies: Vec<_> = memmem::find_iter(&ram, PASSWORD).collect();
    let tagged = copies.iter().filter(|&&at| !shadow[at..][..PASSWORD.len()].contains(&0)).count();
    let tagged_pages = shadow.chunks(4096).filter(|&page| page != [0; 4096]);
    (copies.len(), tagged, tagged_pages.flatten().filter(|&&tag| tag != 0).count())
}

#[test]
fn a_password_typed_into_read_is_found_wherever_a_search_finds_it() {
    let (folder, guest) = (Folder::new(), LinuxGuest::obtain(&cache(), None, &mut drop).unwrap());
    let mut files = Initramfs::default();
    files.directory("/dev", 0o755).file("/init", 0o755, INIT).file("/bin/busybox", 0o755, guest.busybox().unwrap());
    folder.write("initrd", files.pack());
    folder.write("kernel", guest.kernel().unwrap().elf());
    folder.write("script", SCRIPT);
    folder.run("record --kernel kernel --initrd initrd --script script --memory 128M --taint keyboard").exits(0);

    let verbatim = |owner| json!({"form": "verbatim", "owner": owner});
    let read_buffer = verbatim(json!({"kind": "kernel", "symbol": "n_tty_data.read_buf"}));
    let heap = verbatim(json!({"kind": "process", "process": "sh", "region": "heap"}));
    for (mark, copy) in [("typed", &read_buffer), ("held", &heap), ("gone", &verbatim(json!({"kind": "free"})))] {
        let found = findings(&folder, &format!("t={mark}"));
        assert_eq!(
            (count(&found, copy.clone()), count(&found, json!({"form": "verbatim"}))),
            (1, 1),
            "{mark}: {found:?}"
        );
        let (copies, tagged, tagged_bytes) = search(&folder, &format!("t={mark}"));
        assert!(copies == 1 && tagged == 1 && tagged_bytes < 16 << 10, "{mark}: {copies}, {tagged}, {tagged_bytes}");
    }

    let found = findings(&folder, "t=echoed");
    let echo_buffer = verbatim(json!({"symbol": "n_tty_data.echo_buf"}));
    for copy in [heap, read_buffer, echo_buffer, json!({"form": "strided", "stride": 2})] {
        assert!(count(&found, copy.clone()) > 0, "no {copy} in {found:?}");
    }
    let (copies, tagged, tagged_bytes) = search(&folder, "t=echoed");
    assert!(copies == tagged && tagged_bytes < 16 << 10, "{copies}, {tagged}, {tagged_bytes}");

    let (copies, tagged, _) = search(&folder, "t=held --policy none");
    assert_eq!((copies, tagged), (1, 0), "a key reaches a program only through table lookups");
    assert!(folder.run("info --json").json()["log_bytes"].as_u64() < Some(20_000));
    folder.run("replay --verify").exits(0);
}

#[test]
fn the_demo_shows_the_copy_while_the_shell_lives_and_afterwards() {
    let demo = Folder::new().run("demo --json").exits(0).json();
    assert_eq!(demo["guest"], "linux");
    let first = |stage: usize| &demo["stages"][stage]["findings"][0];
    assert!(holds(first(0), &json!({"form": "verbatim", "owner": {"process": "sh", "region": "heap"}})), "{demo}");
    assert!(holds(first(1), &json!({"form": "verbatim", "owner": {"kind": "free"}})), "{demo}");
}

#[test]
fn taint_stays_contained_over_90_seconds_and_200_processes() {
    let folder = Folder::new();
    let script = r##"
        taint off
        wait "# "
        type "read -s -p 'Password: ' password\n"
        wait "\nPassword: "
        taint on
        type "Tr0ub4dor-and-3\n"
        taint off
        sleep 90s
        wait "# "
        send "for i in $(seq 200); do /busybox/sleep 999 & done; sleep 1; echo started $(pidof sleep | wc -w)\n"
        wait "started 200"
    "##;
    folder.write("script", script);
    folder.run("record --script script --taint keyboard").exits(0);
    let answer = folder.run("query --where-tainted --json").exits(0).json();
    let found = answer["findings"].as_array().unwrap();
    assert!(answer["tainted_bytes"].as_u64() < Some(16 << 10), "{answer}");
    assert_eq!(count(found, json!({"form": "verbatim", "owner": {"kind": "process", "process": "sh"}})), 1, "{answer}");
    assert_eq!(count(found, json!({"owner": {"process": "sleep"}})), 0, "{answer}");
}

#[test]
fn a_tainted_file_is_followed_and_a_cold_boot_equals_a_warm_one() {
    let folder = Folder::new();
    folder.write("key", PASSWORD);
    folder.write("script", "wait \"# \"\nsend \"cp key /tmp/copy\\n\"\nwait \"# \"");
    // No other test has this much memory, so the first run boots, unless this build has run the test before.
    let record = || {
        folder.run("record --script script --taint file:key --seed 3 --memory 136M").exits(0);
        folder.run("info --json").json()["state_hash"].clone()
    };
    assert_eq!(record(), record());
    let copy = json!({"form": "verbatim", "labels": ["file:key"], "owner": {"kind": "file", "path": "/tmp/copy"}});
    assert_eq!(count(&findings(&folder, ""), copy), 1);
}

#[test]
fn a_kernel_that_boots_by_itself_has_the_hosts_random_numbers_unless_a_seed_is_given() {
    let (folder, guest) = (Folder::new(), LinuxGuest::obtain(&cache(), None, &mut drop).unwrap());
    let init = "#!/busybox sh\n/busybox mount -t devtmpfs dev /dev\n/busybox od -N 16 /dev/random >/dev/ttyS0\n/busybox sleep 9";
    let mut files = Initramfs::default();
    files.directory("/dev", 0o755).file("/init", 0o755, init).file("/busybox", 0o755, guest.busybox().unwrap());
    folder.write("initrd", files.pack());
    folder.write("kernel", guest.kernel().unwrap().elf());
    folder.write("script", "wait \"0000020\"");
    let drawn = |options: &str| {
        let line =
            format!("run --kernel kernel --initrd initrd --console serial --script script --memory 128M{options}");
        folder.run(&line).exits(0).stdout.lines().find(|line| line.starts_with("0000000")).unwrap().to_owned()
    };
    assert_ne!(drawn(""), drawn(""));
    assert_eq!(drawn(" --seed 0"), drawn(" --seed 0"));
}
