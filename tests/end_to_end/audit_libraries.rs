//! Cryptographic libraries and tools under audit: careful uses are clean, and careless ones leak.

use std::path::Path;

use serde_json::json;

use crate::audit_support::Audit;
use crate::support::{Folder, holds};

/// Checks that the careful twin is clean and that the careless one leaks, and returns the latter's audit.
fn audit_library_twins(source: &str, library: &str, arguments: &[&str]) -> Audit {
    let folder = Folder::new();
    let audit = |flag: &str| {
        folder.shell(&format!("gcc -O2 -g -Wl,-z,now {flag} $PROGRAMS/libraries/{source} -l{library} -o program"));
        folder.audit(Path::new("./program"), &[], arguments)
    };
    audit("-DWIPE").assert_verdict("clean");
    let careless = audit("");
    careless.assert_verdict("leak");
    careless
}

#[test]
#[ignore = "long"]
fn openssl_encrypts_and_forgets_unless_its_context_is_left() {
    audit_library_twins("evp.c", "crypto", &["aes-256-gcm"]).leak(json!({"owner": {"region": "heap"}}));
}

#[test]
#[ignore = "long"]
fn an_hmac_is_clean_unless_its_keyed_states_are_left() {
    audit_library_twins("hmac.c", "crypto", &[]).leak(json!({"form": "derived", "owner": {"region": "heap"}}));
}

#[test]
#[ignore = "long"]
fn libsodium_is_clean_unless_the_derived_key_is_left() {
    audit_library_twins("sodium.c", "sodium", &[]).leak(json!({"length": 32, "owner": {"region": "heap"}}));
}

#[test]
fn zeroize_wipes_a_vector_but_not_the_block_that_it_outgrew() {
    let folder = Folder::new();
    folder.write(
        "Cargo.toml",
        "[package]\nname = 'zeroizing'\nedition = '2024'\n[dependencies]\nzeroize = '1'\n[profile.dev]\nopt-level = 3\n",
    );
    folder.shell("mkdir src; cp $PROGRAMS/libraries/zeroizing.rs src/main.rs");
    let audit = |flag: &str| {
        folder.shell(&format!("{} rustc --quiet --offline --target-dir built -- {flag}", env!("CARGO")));
        folder.audit(Path::new("built/debug/zeroizing"), &[], &[])
    };
    audit("--cfg wipe").assert_verdict("clean");
    audit("").leak(json!({"owner": {"region": "heap"}}));
}

#[test]
fn ssh_agent_holds_the_key_that_it_was_given() {
    let folder = Folder::new();
    folder.shell("ssh-keygen -q -t ed25519 -N '' -f id; cp $PROGRAMS/libraries/ssh-agent.sh .");
    let options = ["--secret-file", "id", "--via", "file:/key", "--at", "output:loaded"];
    let audit = folder.audit(Path::new("./ssh-agent.sh"), &options, &[]);
    audit.leak(json!({"owner": {"process": "ssh-agent"}}));
    assert!(holds(&audit.report["findings"][0], &json!({"whole": true, "counted": true})), "{audit}");
}

#[test]
#[ignore = "long"]
fn openssl_leaves_the_key_that_it_signed_with() {
    for algorithm in ["EC -pkeyopt ec_paramgen_curve:P-256", "RSA -pkeyopt rsa_keygen_bits:1024"] {
        let folder = Folder::new();
        folder.shell(&format!("openssl genpkey -quiet -algorithm {algorithm} -out key.pem"));
        let arguments = ["dgst", "-sha256", "-sign", "key.pem", "-out", "/tmp/signature", "/etc/passwd"];
        let audit = folder.audit(Path::new("openssl"), &["--via", "file:key.pem"], &arguments);
        audit.leak(json!({"form": "decoded", "whole": true}));
        assert!(holds(&audit.report["findings"][0], &json!({"whole": true, "counted": true})), "{audit}");
        assert!(audit.counted().all(|finding| finding["owner"]["path"] != "/tmp/signature"), "{audit}");
    }
}
