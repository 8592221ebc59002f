//! Every option that names a function finds it: in 32- and 64-bit code, in the program, in a library and after
//! `dlopen`, plain or indirect. The Python tests run the same programs through `breakpoints`.

use serde_json::json;

use crate::audit_support::Audit;
use crate::support::Folder;

/// Audits each program with `options`.
fn for_each_program(options: &[&str], arguments: &[&str], check: impl Fn(&Audit)) {
    let folder = Folder::new();
    let programs = folder.shell("$PROGRAMS/functions/build.sh");
    assert_eq!(programs.lines().count(), 12);
    for name in programs.lines() {
        let library = format!("lib{}.so", name.split_once('-').unwrap().1);
        eprintln!("{name}");
        check(&folder.audit(&folder.path(name), &[&["--include", &library], options].concat(), arguments));
    }
}

#[test]
fn a_declassified_function_is_clean_at_the_exit_and_at_finds_its_call_and_return() {
    let options = ["--declassify", "digest", "--at", "call:digest", "--at", "return:digest", "--at", "exit"];
    for_each_program(&options, &[], |audit| {
        let checks = audit.report["checks"].as_array().unwrap().iter();
        let verdicts: Vec<_> =
            checks.map(|it| (it["name"].as_str().unwrap(), it["verdict"].as_str().unwrap())).collect();
        assert_eq!(verdicts, [("call:digest", "leak"), ("return:digest", "leak"), ("exit", "clean")], "{audit}");
        assert!(audit.findings().all(|finding| finding["owner"]["symbol"] != "hash"), "{audit}");
    });
}

#[test]
fn the_key_that_a_function_makes_is_tracked() {
    for_each_program(&["--via", "return:make_key"], &["key"], |audit| {
        audit.leak(json!({"form": "verbatim", "tainted_bytes": 32, "owner": {"symbol": "key"}}));
    });
}

#[test]
fn the_hash_leaks_unless_it_is_declassified() {
    let folder = Folder::new();
    folder.shell("$PROGRAMS/functions/build.sh");
    folder.audit(&folder.path("lib-plain32"), &[], &[]).leak(json!({"owner": {"symbol": "hash"}}));
}
