//! Copies that a program lets go of, and that something else then overwrites.

use std::path::Path;

use serde_json::json;

use crate::audit_support::{audit_case, audit_twins};
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, holds};

/// The line of `discards.c` that has `text`.
fn line_of(text: &str) -> usize {
    1 + include_str!("../programs/discards.c").lines().position(|line| line.contains(text)).unwrap()
}

quick_and_long!(a_block_counts_that_is_freed_or_moved_unwiped);
fn a_block_counts_that_is_freed_or_moved_unwiped(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("discards.c", false);
    for (way, how) in
        suite.take(2, [("freed", "free"), ("grown", "realloc"), ("shrunk", "realloc"), ("untagged", "free")])
    {
        let audit = folder.audit(&program, &[], &[way]);
        let blame = json!({"function": way, "line": line_of(&format!("/* {way} */"))});
        audit.leak(
            json!({"whole": true, "discarded": {"how": how}, "discard_culprit": blame, "memory": {"live": false}}),
        );
        assert_eq!(audit.report["checks"][0]["counted_bytes"], 24, "{audit}");
        if way == "freed" {
            audit.leak(json!({"culprit": {"function": "fetch"}}));
        }
    }
    folder.audit(&program, &[], &["remapped"]).assert_verdict("clean");
}

quick_and_long!(a_frame_counts_unless_the_stack_is_wiped_on_purpose);
fn a_frame_counts_unless_the_stack_is_wiped_on_purpose(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("discards.c", false);
    let cases = [
        ("returned", "returned"),
        ("lucky", "returned"),
        ("initialised", "returned"),
        ("returned_untagged", "returned_untagged"),
        ("stretched", "returned_without_calls"),
        ("left_while_stretching", "returned_without_calls"),
    ];
    for (way, function) in suite.take(2, cases) {
        let left = json!({"whole": true, "discarded": {"how": "return"}, "discard_culprit": {"function": function}});
        folder.audit(&program, &[], &[way]).leak(left);
    }
    for way in suite.take(1, ["burnt", "burnt_at_once", "burnt_by_hand", "burnt_late"]) {
        folder.audit(&program, &[], &[way]).assert_verdict("clean");
    }
    let audit = folder.audit(&program, &["--at", "call:burn_stack", "--at", "exit"], &["burnt"]);
    assert!(holds(&audit.report["findings"][0], &json!({"seen_at": ["call:burn_stack"]})), "{audit}");
}

quick_and_long!(the_same_ways_are_clean_after_a_wipe);
fn the_same_ways_are_clean_after_a_wipe(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("discards.c", true);
    for way in suite.take(2, ["freed", "returned", "grown", "shrunk", "untagged", "stretched"]) {
        folder.audit(&program, &[], &[way]).assert_verdict("clean");
    }
}

#[test]
fn a_heap_whose_frees_cannot_be_seen_is_never_clean() {
    let folder = Folder::new();
    folder.build("gcc -O2 -static -s -DWIPE", "discards.c", "stripped");
    let audit = |way| folder.audit(Path::new("./stripped"), &[], &[way]);
    let on_the_heap = audit("freed");
    on_the_heap.assert_verdict("inconclusive");
    assert!(on_the_heap.report["reasons"][0].as_str().unwrap().ends_with("keep its symbols"), "{on_the_heap}");
    audit("stretched").assert_verdict("clean");
}

#[test]
#[ignore = "long"]
fn a_32_bit_program_is_judged_alike() {
    let folder = Folder::new();
    folder.build("gcc -m32 -O2 -g -Wl,-z,now", "discards.c", "narrow");
    let audit = |way| folder.audit(Path::new("./narrow"), &[], &[way]);
    for way in ["freed", "returned"] {
        audit(way).leak(json!({"discard_culprit": {"function": way}, "culprit": {"function": "fetch"}}));
    }
    audit("burnt").assert_verdict("clean");
}

#[test]
fn rusts_allocator_counts_unless_it_wipes() {
    let audit = audit_twins("allocator.rs", &[], &[]);
    assert_eq!(audit.counted().filter(|it| it["whole"] == true && it["discarded"].is_object()).count(), 2, "{audit}");
}

#[test]
fn a_new_key_counts_that_a_move_leaves_on_the_stack() {
    audit_case("moved-key.rs", &["--via", "return:load"]).leak(json!({"length": 32, "discarded": {"how": "return"}}));
}

quick_and_long!(a_page_counts_however_the_kernel_is_asked_to_free_it);
fn a_page_counts_however_the_kernel_is_asked_to_free_it(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("sends.c", false);
    for way in suite.take(1, ["truncate", "ring-unlink", "ring-madvise"]) {
        folder.audit(&program, &[], &[way]).leak(json!({"form": "verbatim", "owner": {"kind": "free"}}));
    }
}
