//! SARIF as GitHub's code scanning reads it.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, SYSEMU, holds};

const SOURCE: &str = "#include <string.h>
#include <unistd.h>
char input[64], copies[20][256];
int main(void) {
    if (read(0, input, sizeof input) < 0) return 1;
    for (int i = 0; i < 20; i++) strcpy(copies[i], input);
}
";

#[test]
fn a_line_gets_one_result_relative_to_the_checkout_and_an_excused_line_none() {
    let folder = Folder::new();
    ["build", "my src", ".git"].iter().for_each(|name| fs::create_dir(folder.path(name)).unwrap());
    folder.write("my src/main.c", SOURCE);
    folder.shell("cd build; cc -g -O0 -Wl,-z,now '../my src/./main.c' -o main");
    // The second audit writes over the first one's log.
    let results = ["nothing", "input"].map(|allowed| {
        let mut command = folder.command(SYSEMU);
        command.args(["audit", "--allow", allowed, "--sarif", "log", "./main"]).current_dir(folder.path("build"));
        Outcome::from(command.output().unwrap()).exits(1);
        let log: Value = serde_json::from_slice(&folder.read("build/log")).unwrap();
        let rules = log["runs"][0]["tool"]["driver"]["rules"].as_array().unwrap();
        assert!(rules.iter().all(|rule| rule["fullDescription"]["text"].as_str().is_some_and(|it| it.len() <= 1024)));
        assert!(!log.to_string().contains("suppressions"));
        log["runs"][0]["results"].as_array().unwrap().clone()
    });
    let at_line = |results: &[Value], line| -> Vec<Value> {
        let place = json!({"artifactLocation": {"uri": "my%20src/main.c"}, "region": {"startLine": line}});
        results.iter().filter(|it| holds(&it["locations"][0]["physicalLocation"], &place)).cloned().collect()
    };
    let counts = results.each_ref().map(|results| [5, 6].map(|line| at_line(results, line).len()));
    assert_eq!(counts, [[1, 1], [0, 1]], "{results:#?}");
    assert_eq!(at_line(&results[0], 6)[0]["occurrenceCount"], 20);
}
