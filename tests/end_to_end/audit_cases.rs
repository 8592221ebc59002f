//! Programs whose leaks are known.

use serde_json::json;

use crate::audit_support::{audit_case, audit_twins};
use crate::suite::{Suite, quick_and_long};
use crate::support::holds;

#[test]
fn programs_that_wipe_are_clean() {
    for source in ["wiped.c", "length-only.c"] {
        let audit = audit_case(source, &[]);
        audit.assert_verdict("clean");
        assert_eq!(audit.counted().count(), 0, "{audit}");
    }
}

#[test]
fn a_dropped_memset_leaks_on_the_stack() {
    let audit = audit_case("dead-store.c", &[]);
    let finding =
        audit.leak(json!({"form": "verbatim", "owner": {"kind": "process", "region": "stack", "symbol": "password"}}));
    let writer = audit.writer(finding, "check");
    assert!(writer["file"].as_str().unwrap().ends_with("dead-store.c"), "{writer}");
    assert_eq!(writer["line"], 7);
    audit.writer(finding, "vfs_read");
}

#[test]
fn stdio_keeps_a_copy_on_the_heap_as_the_manual_says() {
    let audit = audit_case("../../examples/login.c", &[]);
    let finding = audit.leak(json!({"form": "verbatim", "owner": {"kind": "process", "region": "heap"}}));
    let blame = json!({"culprit": {"function": "main", "line": 6}, "advice": {"pattern": "stdio-buffer"}});
    assert!(holds(finding, &blame), "{finding}");
    assert!(finding["advice"]["remedy"].as_str().unwrap().contains("setvbuf"), "{finding}");
}

#[test]
fn realloc_leaves_the_old_block() {
    audit_case("realloc.c", &[]).leak(json!({"form": "verbatim", "owner": {"kind": "process", "region": "heap"}}));
}

#[test]
fn a_rust_move_leaves_the_old_bytes() {
    audit_case("moved.rs", &[]).leak(json!({"form": "verbatim", "owner": {"kind": "process", "region": "stack"}}));
}

#[test]
fn a_widened_copy_is_strided() {
    audit_case("utf16.c", &[]).leak(json!({"form": "strided", "owner": {"symbol": "wide_password"}}));
}

#[test]
fn an_encoded_copy_is_found_only_through_table_lookups() {
    let audit = audit_case("base64.c", &[]);
    audit.writer(audit.leak(json!({"form": "derived", "owner": {"symbol": "auth_header"}})), "encode");

    let audit = audit_case("base64.c", &["--policy", "zero-output"]);
    assert!(audit.findings().all(|finding| finding["owner"]["symbol"] != "auth_header"), "{audit}");
}

#[test]
fn an_unmapped_page_counts() {
    audit_case("unmapped-page.c", &[]).leak(json!({"form": "verbatim", "owner": {"kind": "free"}}));
}

#[test]
fn a_written_file_counts() {
    audit_case("log-file.c", &[]).leak(json!({"owner": {"kind": "file", "path": "/tmp/debug.log"}}));
}

#[test]
fn a_page_that_a_child_gave_back_counts_even_once_reused() {
    audit_twins("forked-child.c", &[], &[]).leak(json!({"form": "verbatim", "owner": {"kind": "free"}}));
}

#[test]
fn a_page_counts_that_one_system_call_frees_and_reuses() {
    audit_twins("remapped.c", &[], &[]).leak(json!({"form": "verbatim", "owner": {"kind": "free"}}));
}

#[test]
fn the_kernels_copy_of_a_page_is_blamed_on_the_writer_of_the_original() {
    audit_case("copied-page.c", &[]).leak(json!({"owner": {"symbol": "state"}, "culprit": {"function": "ask"}}));
}

#[test]
fn the_result_of_a_comparison_weighs_one_byte() {
    let audit = audit_case("compared.c", &[]);
    audit.assert_verdict("clean");
    assert!(
        audit.counted().any(|it| it["tainted_bytes"] == 4) && audit.report["checks"][0]["counted_bytes"] == 1,
        "{audit}"
    );
}

#[test]
fn a_growing_string_is_blamed_on_the_line_that_appends() {
    let audit = audit_twins("string.cpp", &[], &[]);
    let finding = audit.leak(json!({"owner": {"region": "heap"}, "advice": {"pattern": "container"}}));
    assert!(finding["culprit"]["function"].as_str().unwrap().starts_with("vault::ask("), "{finding}");
}

#[test]
fn a_daemon_counts_that_gets_the_secret_after_the_exit() {
    audit_twins("handed-on.c", &[], &[]).leak(json!({"owner": {"kind": "process", "symbol": "password"}}));
}

#[test]
fn a_daemon_counts() {
    audit_twins("daemon.c", &[], &[]).leak(json!({"owner": {"process": "keeper", "symbol": "password"}}));
    audit_case("daemon.c", &["--process", "keeper"]).assert_verdict("leak");
    audit_case("daemon.c", &["--process", "daemon"]).assert_verdict("clean");
    audit_case("daemon.c", &["--process", "nobody"]).assert_inconclusive("there was no process");
}

#[test]
fn the_stack_of_a_finished_thread_counts() {
    let audit = audit_twins("thread-stack.c", &[], &[]);
    audit.writer(audit.leak(json!({"form": "verbatim", "owner": {"kind": "process"}})), "worker");
}

#[test]
fn a_deleted_file_counts() {
    audit_twins("deleted-file.c", &[], &[]).leak(json!({"owner": {"kind": "free", "path": "/tmp/scratch"}}));
}

#[test]
fn single_bytes_add_up() {
    let audit = audit_twins("scattered.c", &[], &[]);
    assert!(audit.counted().all(|finding| finding["tainted_bytes"].as_u64() < Some(4)), "{audit}");
    audit_case("scattered.c", &["--min-bytes", "100"]).assert_verdict("clean");
}

#[test]
#[ignore = "long"]
fn declassifying_a_cipher_does_not_excuse_its_key_schedule() {
    let audit = audit_twins("cipher.rs", &["--declassify", "encrypt"], &[]);
    audit.writer(audit.leak(json!({"form": "derived", "owner": {"region": "heap"}})), "cipher::expand");
}

quick_and_long!(a_declassified_functions_own_scratch_space_stays_tainted);
fn a_declassified_functions_own_scratch_space_stays_tainted(suite: Suite) {
    for (arguments, region) in suite.take(1, [(&[][..], "heap"), (&["global"], "data")]) {
        let audit = audit_twins("cipher-scratch.c", &["--declassify", "encrypt"], arguments);
        audit.leak(json!({"form": "derived", "owner": {"region": region}}));
    }
}

#[test]
fn the_secret_can_come_from_the_environment() {
    audit_twins("environment.c", &["--via", "env:TOKEN"], &[]).leak(json!({"owner": {"region": "stack"}}));
}

#[test]
fn the_secret_can_come_from_a_file() {
    audit_twins("key-file.c", &["--via", "file:/run/key"], &["/run/key"]).leak(json!({"owner": {"region": "heap"}}));
}

#[test]
fn the_secret_can_be_typed() {
    audit_case("wiped.c", &["--via", "keyboard"]).assert_verdict("clean");
    audit_case("dead-store.c", &["--via", "keyboard"]).leak(json!({"form": "verbatim", "owner": {"region": "stack"}}));
}

#[test]
fn the_secret_can_be_made_inside_the_program() {
    let audit = audit_twins("generated-key.c", &["--via", "return:generate_key"], &[]);
    audit.writer(audit.leak(json!({"tainted_bytes": 32, "owner": {"region": "data"}})), "open_session");
}
