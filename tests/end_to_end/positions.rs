//! Secrets that real decoders turn into positions and lengths. Taint must follow the first, and not run away with the
//! second.

use std::path::Path;

use serde_json::{Value, json};

use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, holds};

/// What taint alone finds at `time` in the recording of an audit.
fn tainted(folder: &Folder, time: &str) -> Value {
    let answer = folder.run(&format!("query run.rec --where-tainted --no-writers --json {time}")).exits(0).json();
    assert_eq!(answer["runaway"], Value::Null);
    answer
}

fn findings(answer: &Value) -> &[Value] {
    answer["findings"].as_array().unwrap()
}

quick_and_long!(a_search_of_an_alphabet_is_followed_and_a_tainted_length_does_not_taint_the_heap);
fn a_search_of_an_alphabet_is_followed_and_a_tainted_length_does_not_taint_the_heap(suite: Suite) {
    for (optimisation, cpu) in suite.take(1, [("-O2", "x86-64-v3"), ("-O0", "x86-64")]) {
        let folder = Folder::new();
        folder.build(&format!("gcc {optimisation} -g -Wl,-z,now"), "searched.c", "searched");
        let options = ["--secret", "Tr0ub4dorAnd3Mz", "--cpu", cpu, "-o", "run.rec"];
        let audit = folder.audit(Path::new("./searched"), &options, &[]);
        audit.leak(json!({"length": 15, "owner": {"symbol": "decoded"}}));
        assert!(
            audit.counted().all(|it| it["length"].as_u64() < Some(100)),
            "a heap that has moved is no copy: {audit}"
        );
        let answer = tainted(&folder, "");
        assert!(findings(&answer).iter().any(|it| holds(it, &json!({"form": "derived", "length": 15}))), "{answer}");
        assert!(findings(&answer).len() < 50, "{answer}");
    }
}

#[test]
#[ignore = "long"]
fn signing_with_an_rsa_key_gets_a_verdict() {
    let folder = Folder::new();
    folder.shell("openssl genpkey -algorithm RSA -out key.pem; seq 200 > message");
    let arguments = ["dgst", "-sha256", "-sign", "key.pem", "-out", "/tmp/signature", "message"];
    let options = ["--via", "file:key.pem", "--include", "message"];
    folder.audit(Path::new("/usr/bin/openssl"), &options, &arguments).assert_verdict("leak");
}

#[test]
#[ignore = "long"]
fn ssh_agent_holds_the_key_that_strchr_decoded() {
    let folder = Folder::new();
    folder.shell("ssh-keygen -q -t ed25519 -N '' -f id");
    let script =
        "chmod 600 /key; eval $(ssh-agent) >/dev/null; ssh-add -q /key && echo loaded; ssh-agent -k >/dev/null";
    let options = "--secret-file id --via file:/key --at output:loaded -o run.rec \
                   --include /usr/bin/ssh-agent --include /usr/bin/ssh-add";
    let audit = folder.audit(Path::new("/bin/sh"), &options.split_whitespace().collect::<Vec<_>>(), &["-c", script]);
    audit.leak(json!({"owner": {"process": "ssh-agent", "region": "heap"}}));
}
