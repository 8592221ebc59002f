//! The same answers on each kernel, and none that is wrong in silence on a kernel that cannot be read.

use memchr::memmem;
use serde_json::json;
use sysemu_images::LinuxGuest;

use crate::gdb::{debug, prints_in_order};
use crate::support::{Folder, Outcome, ROOT, SYSEMU, cache};

/// Builds an unsigned archive in which the kernel `new` is the current one, and `old` is there too.
const BUILD_ARCHIVE: &str = r#"
mkdir -p mirror/pool mirror/dists/stable/main/binary-amd64
package() {
    rm -rf files; mkdir -p -m 755 files/DEBIAN; mkdir files/bin
    printf 'Package: %s\nVersion: 1\nArchitecture: amd64\nDepends: %s\n' $1 $2 | tee files/DEBIAN/control
    [ -z "$3" ] || cp $3 files/bin/$4
    dpkg-deb -Znone --build files mirror/pool/$1.deb > /dev/null
    printf 'Filename: pool/%s.deb\nSize: 1\nSHA256: %s\n\n' $1 $(sha256sum < mirror/pool/$1.deb | cut -c-64)
}
index=mirror/dists/stable/main/binary-amd64/Packages
{
    package linux-image-cloud-amd64 linux-image-9.0-cloud-amd64
    package linux-image-9.0-cloud-amd64 linux-modules-any new vmlinuz
    package linux-image-8.0-cloud-amd64 linux-modules-any old vmlinuz
    package linux-modules-any kmod "$(echo *.ko)"
    package busybox-static libc6 busybox
} > $index
printf 'SHA256:\n %s 0 main/binary-amd64/Packages\n' $(sha256sum < $index | cut -c-64) > mirror/dists/stable/Release
"#;

const WITH_DRIVES: [&str; 6] = ["--disk", "disk", "--swap", "8M", "--memory", "192M"];

/// The options that choose each kernel: the default one, and those of Debian's suites.
fn kernels() -> Vec<Vec<String>> {
    let mirrors = Folder::new().shell(&format!("{ROOT}/scripts/debian-kernels"));
    [Vec::new()].into_iter().chain(mirrors.lines().map(|mirror| vec!["--mirror".into(), mirror.into()])).collect()
}

fn ready_guest() -> LinuxGuest {
    LinuxGuest::obtain(&cache(), None, &mut drop).unwrap()
}

/// The ready guest's version, and its kernel with each of the byte strings changed wherever it occurs.
fn altered_kernel(changes: &[(&[u8], &[u8])]) -> (String, Vec<u8>) {
    let mut file = ready_guest().kernel().unwrap().elf().to_vec();
    for (old, new) in changes {
        let starts: Vec<_> = memmem::find_iter(&file, old).collect();
        assert!(!starts.is_empty(), "{}", old.escape_ascii());
        starts.into_iter().for_each(|start| file[start..][..new.len()].copy_from_slice(new));
    }
    (format!("Linux {}", sysemu_linux::version(&file).unwrap()), file)
}

#[test]
#[ignore = "long"]
fn each_kernel_gives_the_same_answers() {
    for kernel in kernels() {
        println!("{kernel:?}");
        let folder = Folder::new();
        folder.shell("mke2fs -q -t ext4 disk 16M");
        let options: Vec<&str> = kernel.iter().map(String::as_str).chain(WITH_DRIVES).collect();
        audits_find_each_copy(&folder, &options);
        swapped_out_pages_are_read(&folder, &options);
        a_program_is_recorded_and_debugged(&folder, &options);
    }
}

#[test]
fn the_default_kernels_swapped_out_pages_are_read() {
    let folder = Folder::new();
    folder.shell("mke2fs -q -t ext4 disk 16M");
    swapped_out_pages_are_read(&folder, &WITH_DRIVES);
}

fn audits_find_each_copy(folder: &Folder, options: &[&str]) {
    let clean = folder.audit(&folder.compile("wiped.c", false), options, &[]);
    clean.assert_verdict("clean");
    assert!(!clean.report.to_string().contains("\"unreadable\""), "{clean}");

    let audit = folder.audit(&folder.compile("strewn.c", false), options, &[]);
    let verbatim = |space, owner| audit.leak(json!({"form": "verbatim", "space": space, "owner": owner}));
    let on_stack = verbatim("ram", json!({"process": "strewn", "region": "stack", "symbol": "password"}));
    assert_eq!(audit.writer(on_stack, "main")["line"], 11);
    audit.writer(on_stack, "vfs_read");
    verbatim("ram", json!({"kind": "file", "path": "/mnt/kept"}));
    verbatim("disk", json!({"kind": "file", "path": "/mnt/kept"}));
    verbatim("disk", json!({"kind": "swap", "process": "strewn", "region": "anonymous"}));
}

fn swapped_out_pages_are_read(folder: &Folder, options: &[&str]) {
    let program = folder.compile("paged-out.c", false).display().to_string();
    folder.write("script", format!("wait \"# \"\nsend \"{program} /dev/nvme0n2\\n\"\nwait \"pages of\"\nsleep 50ms\n"));
    let record = ["record", "--guest", "linux", "--console", "serial", "--include", &program, "--script", "script"];
    let printed = folder.sysemu(&[&record, options].concat()).exits(0).stdout;
    let (pid, address) = printed.split_once("pages of ").unwrap().1.trim().split_once(" at ").unwrap();
    folder.run(&format!("query --read {pid}:{address}")).exits(0).prints("|private text");

    folder.run("dump --core core --process paged-out").exits(0);
    let print = r#"-ex 'printf "[%s, %s, %s, %d]\n", private, shared, cached, zeros[100]'"#;
    let to_end = "-ex 'monitor goto end' -ex 'maintenance flush register-cache' -ex 'maintenance flush dcache'";
    for target in ["core".into(), format!("-ex 'target remote | {} replay --gdb - --pid {pid}' {to_end}", SYSEMU)] {
        let shown = folder.shell(&format!("gdb -batch paged-out {target} {print}"));
        assert!(shown.contains("[private text, shared text, cached text, 0]"), "{shown}");
    }
}

fn a_program_is_recorded_and_debugged(folder: &Folder, options: &[&str]) {
    folder.build("gcc -g -pthread", "gdb/threads.c", "threads");
    let record =
        [&["record", "-o", "program.rec"], options, &["--", "sh", "-c", "echo new > file; ./threads"]].concat();
    folder.sysemu(&record).exits(0).remarks("/file in the guest");
    let commands = ["break report", "reverse-continue", "thread 2", "print own", "print $xmm7.v2_double[0]"];
    prints_in_order(debug(folder, "program.rec --process threads", &commands), &["$1 = 22", "$2 = 2.5"]);
    let commands =
        ["break ovl_open", "reverse-continue", "backtrace", "print current_task->comm", "thread apply 2 backtrace"];
    prints_in_order(
        debug(folder, "program.rec --machine", &commands),
        &["in ovl_open", "in do_dentry_open", "in schedule"],
    );
}

#[test]
fn a_kernel_of_ones_own_brings_its_modules() {
    let (folder, guest) = (Folder::new(), ready_guest());
    let (version, kernel) = altered_kernel(&[(b"%s version %s", b"%s VERSION")]);
    let modules = format!("lib/modules/{}/kernel", version.trim_start_matches("Linux "));
    folder.shell(&format!("mkdir -p boot {modules}"));
    folder.write("boot/vmlinuz", kernel);
    let run = "run --memory 256M --kernel boot/vmlinuz --append own=1 -- cat /proc/version /proc/cmdline";
    folder.run(run).exits(125).remarks("lib/modules");
    guest.modules().unwrap().iter().for_each(|it| folder.write(&format!("{modules}/{}.ko", it.name), &it.bytes));
    folder.run(run).exits(0).prints("Linux VERSION").prints("own=1");
    folder.write("check.sh", "read secret; grep -q VERSION /proc/version");
    let options = ["--kernel", "boot/vmlinuz", "--append", "own=1", "--include", "check.sh"];
    assert_eq!(folder.audit("sh".as_ref(), &options, &["check.sh"]).report["exit"], json!({"status": 0}));
}

#[test]
fn a_kernel_that_cannot_be_read_is_passed_over_or_else_named() {
    let (folder, guest) = (Folder::new(), ready_guest());
    let drive_names: (&[u8], &[u8]) = (b"nvme%dn%d\0", b"N");
    let (version, new) = altered_kernel(&[(b"\0per_cpu_pages\0", b"\0PER"), drive_names]);
    folder.write("new", new);
    folder.write("old", guest.kernel().unwrap().elf());
    folder.write("busybox", guest.busybox().unwrap());
    guest.modules().unwrap().iter().for_each(|module| folder.write(&format!("{}.ko", module.name), &module.bytes));
    folder.shell(BUILD_ARCHIVE);
    folder.compile("wiped.c", false);
    let audit = |mirror: &str, options: &[&str]| {
        let mut command = folder.command(SYSEMU);
        command.args(["audit", "--mirror", mirror]).args(options).args(["--", "./wiped"]);
        Outcome::from(command.env("SYSEMU_CACHE", folder.path("cache")).output().unwrap())
    };

    audit("./mirror", &[]).fails_with(&["cannot trust", "signed-by"]);
    audit("[trusted=yes] ./mirror", &[]).exits(0);
    let newest = "[trusted=yes] ./mirror linux-image-cloud-amd64";
    audit(newest, &[])
        .exits(3)
        .prints(&format!("owners of pages in {version}"))
        .prints("per_cpu_pages")
        .prints("--mirror");
    audit(newest, &["--swap", "8M"]).fails_with(&[&version, "no driver for /dev/nvme0n1", "--mirror"]);
}

#[test]
fn a_query_without_the_taint_cuts_is_inconclusive() {
    let folder = Folder::new();
    let (version, kernel) = altered_kernel(&[(b"0\x001\x002\x003\x004\x005\x006\x007\x008\x009\0", b"O")]);
    folder.write("kernel", kernel);
    folder.write("script", "send \"secret\"\nsleep 1ms\n");
    folder.run("record --kernel kernel --script script --taint serial").exits(0);
    let answer = folder.run("query --where-tainted --json").exits(3).remarks(&version).remarks("must be cut").json();
    let features: Vec<_> = answer["unreadable"].as_array().unwrap().iter().map(|gap| &gap["feature"]).collect();
    assert_eq!(features, ["taint-cuts", "processes"]);
    folder.run("query --processes").fails_with(&[&version, "CONFIG_KALLSYMS", "--mirror"]);
}

#[test]
fn a_disk_that_the_kernel_cannot_use_is_an_error() {
    let folder = Folder::new();
    // A feature that no kernel knows.
    folder.shell("mke2fs -q -t ext4 disk 16M; debugfs -w -R 'feature FEATURE_I30' disk");
    let audit = folder.sysemu(&["audit", "--disk", "disk", "--", folder.compile("wiped.c", false).to_str().unwrap()]);
    audit.fails_with(&["cannot mount", "--disk"]);
}
