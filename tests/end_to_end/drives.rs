//! Secrets on a disk and in swap, and systems that boot from a disk.

use serde_json::{Value, json};
use sysemu_images::LinuxGuest;

use crate::support::{Folder, cache};

fn verbatim(space: &str, owner: Value) -> Value {
    json!({"form": "verbatim", "space": space, "owner": owner})
}

/// A folder that holds the ready guest's `kernel` and `busybox`.
fn with_linux() -> Folder {
    let (folder, guest) = (Folder::new(), LinuxGuest::obtain(&cache(), None, &mut drop).unwrap());
    folder.write("kernel", guest.kernel().unwrap().elf());
    folder.write("busybox", guest.busybox().unwrap());
    folder
}

#[test]
fn a_secret_in_swap_has_its_owner_and_comes_back_tagged() {
    let folder = Folder::new();
    let script = r#"
        wait "secret?"
        secret
        wait "paged out"
        sleep 100ms
        check out
        type "\n"
        wait "copied back"
        check back
    "#;
    folder.write("script", script);
    let audit = folder.audit(&folder.compile("swapped.c", false), &["--swap", "16M", "--script", "script"], &[]);
    let on_disk = audit.leak(verbatim("disk", json!({"kind": "swap", "process": "swapped", "region": "anonymous"})));
    assert_eq!(on_disk["seen_at"][0], "out");
    assert_eq!(audit.leak(verbatim("ram", json!({"symbol": "copy"})))["seen_at"], json!(["back"]));
}

#[test]
fn files_core_dumps_and_freed_blocks_are_found_on_ext4() {
    let folder = Folder::new();
    let before = folder.shell("mke2fs -q -t ext4 disk 32M >&2; cksum disk");
    let script = r##"
        taint off
        wait "# "
        send "cd /mnt; mkdir notes; ulimit -c unlimited; sh\n"
        wait "# "
        send "read -s -p Password: p; echo $p > notes/kept; echo $p > gone; sync; rm gone; kill -ABRT $$\n"
        wait "\nPassword:"
        taint on
        send "Tr0ub4dor-and-3"
        taint off
        send "\n"
        wait "core dumped"
        send "sync; echo synced $?\n"
        wait "synced 0"
    "##;
    folder.write("script", script);
    folder.run("record --guest linux --disk disk --script script --taint serial").exits(0);
    let file = |path| json!({"kind": "file", "path": path});
    let owners = [file("/mnt/notes/kept"), file("/mnt/core"), json!({"kind": "free"})];
    folder.finds("", &owners.map(|owner| verbatim("disk", owner)));
    assert_eq!(folder.shell("cksum disk; rm disk"), before);
    folder.run("replay --verify").exits(0);
}

#[test]
fn linux_boots_from_the_partition_that_holds_ext4() {
    let folder = with_linux();
    let init = "#!/busybox sh\necho -n 'Password: '; read -s p; echo $p > /kept; /busybox sync; echo synced; read p";
    folder.write("init", init);
    folder.shell(
        "mkdir -p root/sbin root/dev; chmod +x init busybox; mv init root/sbin; mv busybox root; truncate -s 32M disk
        printf '1M,1M\n2M,24M\n' | sfdisk --label gpt disk; mke2fs -F -t ext4 -d root -E offset=2097152 disk 24M",
    );
    folder.write("script", "wait \"Password: \"\nsend \"Tr0ub4dor-and-3\\n\"\nwait \"synced\"");
    folder.run("record --kernel kernel --disk disk --script script --taint serial").exits(0);
    folder.finds("", &[verbatim("disk", json!({"kind": "file", "path": "/kept"}))]);

    folder.run("run --from sysemu-1.rec --disk disk --for 1ms").exits(0);
    folder.shell("mke2fs -F -t ext4 -d root -E offset=2097152 disk 24M");
    folder.run("run --from sysemu-1.rec --disk disk --for 1ms").fails_with(&["another disk image", "--disk"]);
}

#[test]
fn a_disk_that_cannot_boot_gets_the_command_that_mends_it() {
    let folder = with_linux();
    folder.shell("mke2fs -t ext4 disk 4M; qemu-img convert -O qcow2 disk disk.qcow2");
    let refusal = folder.run("run --kernel kernel --disk disk.qcow2").exits(2).stderr;
    folder.shell(refusal.split_once("convert it: ").unwrap().1);
    folder.shell("cmp disk disk.qcow2.raw");

    let refusal = folder.run("run --disk disk").exits(2).remarks("--disk needs --kernel").stderr;
    let command = refusal.lines().find_map(|line| line.trim().strip_prefix("sysemu ")).unwrap();
    folder.run(&format!("{command} --for 1ms")).exits(0);
    folder.run("run --kernel disk").fails_with(&["a disk image", "--disk"]);
}

/// It fetches and installs a whole system, as root or through `sudo`.
#[test]
#[ignore = "long"]
fn a_login_to_debian_is_traced() {
    let folder = with_linux();
    folder.shell(
        r#"[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
        set -- $(apt-get indextargets --format '$(CODENAME) $(REPO_URI)' 'Label: Debian' | grep -v '^[a-z]*-')
        trap '$sudo rm -rf root' EXIT
        $sudo debootstrap --variant=minbase --include=systemd-sysv,udev $1 root $2
        echo root:Tr0ub4dor-and-3 | $sudo chroot root chpasswd
        truncate -s 1G disk; $sudo mke2fs -t ext4 -d root disk"#,
    );
    let script = r#"
        taint off
        wait "login: "
        type "root\n"
        wait "Password: "
        taint on
        type "Tr0ub4dor-and-3"
        taint off
        sleep 10ms
        mark typed
        type "\n"
        wait ":~# "
    "#;
    folder.write("script", script);
    folder.run("record --kernel kernel --disk disk --script script --taint keyboard").exits(0);
    folder.finds("t=typed", &[verbatim("ram", json!({"symbol": "n_tty_data.read_buf"}))]);
    let hashed = folder.run("query --where-tainted --json").exits(0).json();
    let findings = hashed["findings"].as_array().unwrap();
    assert!(findings.iter().any(|finding| finding["owner"]["process"] == "login"), "{hashed}");
    assert!(findings.iter().all(|finding| finding["form"] != "verbatim"), "{hashed}");
    folder.shell("rm -f disk");
    folder.run("replay --verify").exits(0);
}
