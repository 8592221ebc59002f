//! What belongs to the host stays there, and a secret does not spread on it.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use crate::support::{Folder, SYSEMU};

const SECRET: &str = "hunter2-Xq7-vbN9";

#[test]
fn a_file_does_not_enter_the_guest_by_being_named_as_a_loader_or_a_library() {
    let folder = Folder::new();
    folder.write("key", "MOCK-PRIVATE-KEY");
    folder.write("main.c", "int main(void) { return 0; }");
    folder.shell(
        "cc main.c -o private-program
         cc main.c -Wl,--dynamic-linker=$PWD/key -o names-key
         cc main.c -Wl,--dynamic-linker=$PWD/private-program -o names-program
         cc -shared main.c -Wl,-soname,$PWD/private-program -o stub.so
         cc main.c -Wl,--no-as-needed stub.so -o needs-program",
    );
    folder.run("audit ./names-key").fails_with(&["key as its loader, and that is none"]);
    folder.run("audit ./names-program").fails_with(&["private-program as its loader"]);
    folder.run("audit ./needs-program").fails_with(&["needs the library", "private-program"]);

    folder.write("env.c", "#include <stdio.h>\n#include <unistd.h>\nint main(int n, char **a) { puts(access(a[1], 0) ? \"absent\" : \"there\"); }");
    folder.shell("cc env.c -o env; printf '#!%s/env ./private-program\\n' $PWD >tool; chmod +x tool");
    folder.run("audit ./tool").prints("absent");
}

#[test]
fn the_secret_leaves_the_process_list_and_a_kill_leaves_no_recording() {
    let folder = Folder::new();
    fs::create_dir(folder.path("tmp")).unwrap();
    for option in [&["--secret", SECRET][..], &[&format!("--secret={SECRET}")]] {
        let mut command = folder.command(SYSEMU);
        command.arg("audit").args(option).args(["--for", "1h", "--", "sh", "-c", "read p; while :; do :; done"]);
        let mut audit = command.env("TMPDIR", folder.path("tmp")).stdout(Stdio::null()).spawn().unwrap();
        let process = format!("/proc/{}", audit.id());
        let is_recording = || {
            let mut files = fs::read_dir(format!("{process}/fd")).unwrap().flatten().map(|entry| entry.path());
            files.any(|file| {
                let is_temporary = file.read_link().is_ok_and(|target| target.starts_with(folder.path("tmp")));
                is_temporary && file.metadata().is_ok_and(|it| it.len() > 0)
            })
        };
        while !is_recording() {
            assert_eq!(audit.try_wait().unwrap(), None);
            sleep(Duration::from_millis(10));
        }
        let line = fs::read_to_string(format!("{process}/cmdline")).unwrap();
        audit.kill().and_then(|()| audit.wait()).unwrap();
        assert!(line.contains("--secret") && line.contains("read p") && !line.contains("hunter"), "{line:?}");
        assert_eq!(fs::read_dir(folder.path("tmp")).unwrap().count(), 0);
    }
}
