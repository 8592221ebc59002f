//! Debian's own programs, and those of other languages, under audit.

use std::path::Path;

use serde_json::json;

use crate::audit_support::Audit;
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, Outcome, SYSEMU};

const PASSWORD: &str = "Tr0ub4dor-and-3-more";

/// Audits a command, and checks that it prints what it prints on the host.
fn audit_beside_host(folder: &Folder, command: &[&str]) -> Audit {
    let audit = folder.audit(Path::new(command[0]), &["--secret", PASSWORD, "--show-secret"], &command[1..]);
    folder.write("input", format!("{PASSWORD}\n"));
    let input = std::fs::File::open(folder.path("input")).unwrap();
    let native = Outcome::from(folder.command(command[0]).args(&command[1..]).stdin(input).output().unwrap()).exits(0);
    assert_eq!(audit.report["output"], native.stdout, "{audit}");
    audit
}

fn leaves_a_verbatim_copy(command: &[&str]) {
    audit_beside_host(&Folder::new(), command).leak(json!({"form": "verbatim", "owner": {"kind": "process"}}));
}

#[test]
fn python_keeps_a_deleted_string() {
    leaves_a_verbatim_copy(&["/usr/bin/python3", "-c", "p=input(); print(len(p), 2 ** 0.5); del p"]);
}

#[test]
#[ignore = "long"]
fn perl_keeps_an_undefined_string() {
    leaves_a_verbatim_copy(&["/usr/bin/perl", "-e", "$p=<STDIN>; print length $p; undef $p"]);
}

#[test]
fn bash_frees_an_unset_variable_unwiped() {
    let arguments = ["-c", "read p; echo ${#p}; unset p"];
    leaves_a_verbatim_copy(&[&["/bin/bash"], &arguments[..]].concat());
    let piped = Folder::new().audit(Path::new("/bin/bash"), &["--via", "pipe"], &arguments);
    piped.leak(json!({"form": "verbatim", "discard_culprit": {"function": "dispose_variable"}}));
}

#[test]
#[ignore = "long"]
fn openssl_keeps_a_password_that_it_hashes() {
    leaves_a_verbatim_copy(&["/usr/bin/openssl", "passwd", "-6", "-salt", "pepper", "-stdin"]);
}

#[test]
#[ignore = "long"]
fn openssl_leaves_its_password_in_one_frame_and_its_ciphertext_does_not_count() {
    let command = "/usr/bin/openssl enc -aes-256-cbc -pbkdf2 -pass stdin -S 0011223344556677 -a -in /etc/passwd";
    let audit = audit_beside_host(&Folder::new(), &command.split(' ').collect::<Vec<_>>());
    audit.leak(json!({"form": "verbatim", "discarded": {"how": "return"}}));
    assert_eq!(audit.counted().count(), 1, "{audit}");
}

#[test]
fn ssh_keygen_gets_its_passphrase_twice() {
    let arguments = ["-t", "ed25519", "-a", "1", "-f", "/tmp/key"];
    let audit =
        Folder::new().audit(Path::new("/usr/bin/ssh-keygen"), &["--via", "keyboard", "--show-secret"], &arguments);
    audit.assert_verdict("clean");
    assert!(audit.findings().any(|it| it["owner"]["path"] == "/tmp/key" && it["excuse"] == "published"), "{audit}");
    assert!(!audit.report["output"].as_str().unwrap().contains("do not match"), "{audit}");
}

#[test]
#[ignore = "long"]
fn the_host_decrypts_what_gpg_encrypts_in_the_guest() {
    let (folder, gpg) = (Folder::new(), "--batch --no-autostart --quiet --pinentry-mode loopback --homedir .");
    let arguments = format!("{gpg} --no-permission-warning --passphrase-fd 0 --s2k-count 65536 -ca -o - /etc/passwd");
    let audit = folder.audit(
        Path::new("/usr/bin/gpg"),
        &["--secret", PASSWORD, "--show-secret"],
        &arguments.split(' ').collect::<Vec<_>>(),
    );
    let keeps_no_copy = audit.counted().all(|finding| finding["form"] == "derived");
    assert!(audit.report["verdict"] != "inconclusive" && keeps_no_copy, "{audit}");
    folder.write("message", audit.report["output"].as_str().unwrap());
    folder.shell(&format!("gpg {gpg} --passphrase {PASSWORD} -d message | cmp - /etc/passwd"));
}

#[test]
fn go_keeps_strings_outside_its_stacks() {
    let folder = Folder::new();
    folder.shell("go build -o workers $PROGRAMS/workers.go");
    let audit = audit_beside_host(&folder, &["./workers"]);
    audit.leak(
        json!({"form": "verbatim", "owner": {"region": "anonymous"}, "culprit": {"function": "main.main.func1"}}),
    );
}

#[test]
#[ignore = "long"]
fn each_rust_thread_must_wipe_its_copy() {
    let folder = Folder::new();
    folder.compile("workers.rs", true);
    audit_beside_host(&folder, &["./workers"]).assert_verdict("clean");
    folder.compile("workers.rs", false);
    audit_beside_host(&folder, &["./workers"]).leak(json!({"form": "verbatim", "owner": {"region": "heap"}}));
}

quick_and_long!(lazy_binding_spills_a_register_and_binding_at_the_start_does_not);
fn lazy_binding_spills_a_register_and_binding_at_the_start_does_not(suite: Suite) {
    let folder = Folder::new();
    folder.audit(&folder.compile("lazy-binding.c", false), &[], &[]).assert_verdict("clean");
    folder.shell("gcc -O2 -g -Wl,-z,lazy $PROGRAMS/lazy-binding.c -o lazy");
    // The loader saves registers with `xsave` on the one CPU, and with `fxsave` on the other.
    for cpu in suite.take(1, ["x86-64-v3", "x86-64"]) {
        let audit = folder.audit(Path::new("./lazy"), &["--cpu", cpu], &[]);
        let spill = audit.leak(json!({"form": "fragment", "length": 16, "owner": {"region": "stack"}}));
        assert!(spill["written_by"][0]["module"].as_str().unwrap().starts_with("ld-"), "{audit}");
        assert!(spill["advice"]["remedy"].as_str().unwrap().contains("now"), "{audit}");
        assert_eq!(audit.report["cpu"], cpu);
    }
}

#[test]
fn a_shim_runs_only_if_its_manager_is_shared() {
    let folder = Folder::new();
    folder.shell(
        "mkdir -p manager/shims; cd manager; echo 'echo managed' > real
        printf '#!/bin/sh\n. %s/real' $PWD | tee shims/echo > shims/rare; chmod +x shims/*",
    );
    let audit = |arguments: &str| {
        let path = format!("{}:/usr/bin", folder.path("manager/shims").display());
        Outcome::from(
            folder.command(SYSEMU).env("PATH", path).arg("audit").args(arguments.split(' ')).output().unwrap(),
        )
    };
    audit("-- echo plain").remarks("so /usr/bin/echo runs").prints("plain\n");
    audit("--include manager -- env echo plain").prints("managed\n");
    audit("-- rare").fails_with(&["is a shim", "--include"]);
}
