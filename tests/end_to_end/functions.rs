//! Every option that names a function finds it: in 32- and 64-bit code, in the program, in a library and after
//! `dlopen`, plain or indirect. The Python tests run the same programs through `breakpoints`.

use serde_json::json;

use crate::audit_support::Audit;
use crate::suite::{Suite, quick_and_long};
use crate::support::Folder;

/// Audits each program with `options`, or in the quick suite those named in `quick`.
fn for_each_program(suite: Suite, quick: &[&str], options: &[&str], arguments: &[&str], check: impl Fn(&Audit)) {
    let folder = Folder::new();
    let programs = folder.shell("$PROGRAMS/functions/build.sh");
    assert_eq!(programs.lines().count(), 12);
    for name in if suite == Suite::Quick { quick.to_vec() } else { programs.lines().collect() } {
        let library = format!("lib{}.so", name.split_once('-').unwrap().1);
        eprintln!("{name}");
        check(&folder.audit(&folder.path(name), &[&["--include", &library], options].concat(), arguments));
    }
}

quick_and_long!(a_declassified_function_is_clean_at_the_exit_and_at_finds_its_call_and_return);
fn a_declassified_function_is_clean_at_the_exit_and_at_finds_its_call_and_return(suite: Suite) {
    let options = ["--declassify", "digest", "--at", "call:digest", "--at", "return:digest", "--at", "exit"];
    for_each_program(suite, &["dl-indirect32"], &options, &[], |audit| {
        let checks = audit.report["checks"].as_array().unwrap().iter();
        let verdicts: Vec<_> =
            checks.map(|it| (it["name"].as_str().unwrap(), it["verdict"].as_str().unwrap())).collect();
        assert_eq!(verdicts, [("call:digest", "leak"), ("return:digest", "leak"), ("exit", "clean")], "{audit}");
        assert!(audit.findings().all(|finding| finding["owner"]["symbol"] != "hash"), "{audit}");
    });
}

quick_and_long!(the_key_that_a_function_makes_is_tracked);
fn the_key_that_a_function_makes_is_tracked(suite: Suite) {
    let quick = ["own-plain64", "lib-indirect64", "dl-plain32"];
    for_each_program(suite, &quick, &["--via", "return:make_key"], &["key"], |audit| {
        audit.leak(json!({"form": "verbatim", "tainted_bytes": 32, "owner": {"symbol": "key"}}));
    });
}

#[test]
fn the_hash_leaks_unless_it_is_declassified() {
    let folder = Folder::new();
    folder.shell("$PROGRAMS/functions/build.sh");
    folder.audit(&folder.path("lib-plain32"), &[], &[]).leak(json!({"owner": {"symbol": "hash"}}));
}
