//! Whom an audit blames, and what it tells them to do.

use std::path::Path;

use serde_json::{Value, json};

use crate::audit_support::audit_case;
use crate::support::{Folder, holds};

#[track_caller]
fn assert_remedy(finding: &Value, wanted: &str, unwanted: &str) {
    let remedy = finding["advice"]["remedy"].as_str().unwrap_or_default();
    assert!(remedy.contains(wanted) && !remedy.contains(unwanted), "{finding}");
}

#[test]
fn a_python_finding_names_the_scripts_line() {
    let folder = Folder::new();
    folder.shell("cp $PROGRAMS/lines.py .");
    let audit = folder.audit(Path::new("/usr/bin/python3"), &["--include", "lines.py"], &["-IS", "lines.py"]);
    let line = |function, line| json!({"function": function, "file": folder.path("lines.py"), "line": line});
    assert_remedy(audit.leak(json!({"form": "verbatim", "culprit": line("work", 19)})), "bytearray", "bzero");
    let copy = audit.leak(json!({"form": "verbatim", "culprit": line("lösen", 14)}));
    assert!(holds(audit.writer(copy, "work"), &line("work", 20)), "{copy}");
}

#[test]
fn a_short_name_finds_the_programs_function_and_rust_gets_a_remedy_of_its_own() {
    let audit = audit_case("name-clash.rs", &["--via", "return:load"]);
    assert_remedy(audit.leak(json!({"owner": {"region": "heap"}})), "zeroize", "bzero");
}

#[test]
fn a_shell_is_not_told_to_call_a_c_function() {
    let audit = Folder::new().audit(Path::new("/bin/bash"), &[], &["-c", "read password"]);
    assert_remedy(audit.leak(json!({"form": "verbatim"})), "shell", "bzero");
}

#[test]
fn a_program_that_binds_at_its_start_is_not_told_to() {
    let folder = Folder::new();
    folder.shell(
        "gcc -O2 -g -shared -fPIC -Dmain=run -Wl,-z,lazy $PROGRAMS/lazy-binding.c -o liblazy.so
        echo 'int run(void); int main(void) { return run(); }' | gcc -xc - -xnone $PWD/liblazy.so -Wl,-z,now -o eager",
    );
    let audit = folder.audit(Path::new("./eager"), &[], &[]);
    assert_remedy(audit.leak(json!({"advice": {"pattern": "lazy-binding"}})), "LD_BIND_NOW=1", "-z,now");
    folder.audit(Path::new("./eager"), &["--env", "LD_BIND_NOW=1"], &[]).assert_verdict("clean");
}

#[test]
fn the_c_librarys_modules_are_never_blamed() {
    let folder = Folder::new();
    let audit = folder.audit(&folder.compile("iconv.c", false), &[], &[]);
    let wide = audit.leak(json!({"owner": {"symbol": "wide"}, "culprit": {"function": "main", "line": 13}}));
    assert!(wide["written_by"][0]["module"] == "UTF-16.so" && wide["written_by"][0]["line"].is_u64(), "{wide}");
}
