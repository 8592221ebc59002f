//! What twin runs find, and what they excuse.

use serde_json::json;

use crate::audit_support::{audit_case, audit_twins};
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, holds};

/// Each of these adds up to 2,000.
const KEYS: [&str; 2] = ["Tr0ub4dor-and-3-more-vG", "correct-horse-b4ttEr."];

#[test]
fn a_key_that_a_search_decodes_is_named() {
    let audit = audit_case("twins/alphabet-search.c", &[]);
    audit.leak(json!({"form": "decoded", "encoding": "base64", "whole": true, "owner": {"symbol": "key"}}));
}

#[test]
fn words_from_a_table_of_pointers_are_a_copy() {
    audit_case("twins/word-list.c", &[]).leak(json!({"owner": {"symbol": "phrase"}, "culprit": {"function": "main"}}));
}

#[test]
fn a_copy_by_branches_alone_has_its_writer() {
    let audit = audit_case("twins/branch-copy.c", &[]);
    audit.writer(audit.leak(json!({"untagged": true, "owner": {"symbol": "bits"}})), "main");
    assert_eq!(audit.report["twins"]["parted"], 0, "{audit}");
}

quick_and_long!(a_copy_without_tags_is_found_in_any_shape_and_place);
fn a_copy_without_tags_is_found_in_any_shape_and_place(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("twins/decisions.c", false);
    let cases = [
        ("pointers", json!({"symbol": "chosen"})),
        ("scattered", json!({"region": "heap"})),
        ("file", json!({"path": "/tmp/phrase"})),
        ("child", json!({"kind": "free", "symbol": "bits"})),
    ];
    for (mode, owner) in suite.take(2, cases) {
        folder.audit(&program, &[], &[mode]).leak(json!({"untagged": true, "owner": owner}));
    }
}

quick_and_long!(messages_times_and_random_bytes_are_no_copies);
fn messages_times_and_random_bytes_are_no_copies(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("twins/decisions.c", false);
    for mode in suite.take(1, ["messages", "clock"]) {
        folder.audit(&program, &[], &[mode]).assert_verdict("clean");
    }
}

#[test]
fn a_key_that_the_program_makes_has_twins_too() {
    audit_twins("twins/made-key.c", &["--via", "return:generate"], &[]).leak(json!({"owner": {"symbol": "bits"}}));
}

quick_and_long!(a_program_that_refuses_made_up_secrets_needs_a_second_one_only_where_it_may_hide_a_copy);
fn a_program_that_refuses_made_up_secrets_needs_a_second_one_only_where_it_may_hide_a_copy(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("twins/checksum.c", false);
    folder.write("other", format!("{}\n", KEYS[1]));
    let (alone, paired) = (["--secret", KEYS[0]], ["--secret", KEYS[0], "--other-secret-file", "other"]);

    folder.run(&format!("audit --secret {} -- ./checksum", KEYS[0])).exits(0).prints("went another way");
    for mode in suite.take(1, ["spell", "quietly"]) {
        folder.audit(&program, &alone, &[mode]).assert_inconclusive("--other-secret-file");
    }
    folder.audit(&program, &paired, &["spell"]).leak(json!({"owner": {"symbol": "bits"}}));
    if suite == Suite::Long {
        folder.audit(&program, &paired, &[]).assert_verdict("clean");
    }
    folder.run("audit --secret-file other --other-secret-file other -- ./checksum").fails_with(&["the secret itself"]);
}

#[test]
fn a_random_word_that_only_the_real_secret_leads_to_is_no_copy_but_a_masked_key_may_be() {
    let folder = Folder::new();
    let program = folder.compile("twins/checksum.c", false);
    folder.audit(&program, &["--secret", KEYS[0]], &["draw"]).assert_verdict("clean");
    folder.audit(&program, &["--secret", KEYS[0]], &["mask"]).assert_inconclusive("--other-secret-file");
}

#[test]
fn a_published_ciphertext_does_not_count_but_its_key_does() {
    audit_case("twins/ciphertext.c", &[]).assert_verdict("clean");
    let audit = audit_case("twins/derived-key.c", &[]);
    audit.leak(json!({"owner": {"symbol": "session_key"}}));
    let mut message = audit.findings().filter(|finding| finding["owner"]["symbol"] == "message").peekable();
    assert!(message.peek().is_some() && message.all(|it| holds(it, &json!({"excuse": "published"}))), "{audit}");
}

quick_and_long!(only_what_is_both_published_and_one_way_is_excused);
fn only_what_is_both_published_and_one_way_is_excused(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("twins/published.c", false);
    if suite == Suite::Long {
        folder.audit(&program, &[], &["hash"]).assert_verdict("clean");
    }
    for (mode, length) in suite.take(1, [("masked", 24), ("half-hash", 12), ("chained", 24)]) {
        folder.audit(&program, &[], &[mode]).leak(json!({"owner": {"symbol": "result"}, "length": length}));
    }
}
