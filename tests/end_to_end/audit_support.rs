//! Builds the programs in `tests/programs`, audits them and reads the reports.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Folder, Outcome, holds};

impl Folder {
    /// Compiles `source` into this folder. With `wipe`, it is the twin that cleans up.
    pub fn compile(&self, source: &str, wipe: bool) -> PathBuf {
        let (name, language) = source.rsplit('/').next().unwrap().rsplit_once('.').unwrap();
        let (compiler, twin) = match language {
            "rs" => ("rustc -O -g --edition=2024", "--cfg=wipe"),
            "cpp" => ("g++ -O2 -g -Wl,-z,now", "-DWIPE"),
            _ => ("gcc -O2 -g -Wl,-z,now", "-DWIPE"),
        };
        self.build(&format!("{compiler} {}", if wipe { twin } else { "" }), source, name);
        self.path(name)
    }

    /// Runs `sysemu audit --json OPTIONS -- PROGRAM ARGUMENTS`.
    pub fn audit(&self, program: &Path, options: &[&str], arguments: &[&str]) -> Audit {
        let outcome =
            self.sysemu(&[&["audit", "--json"], options, &["--", program.to_str().unwrap()], arguments].concat());
        Audit { report: outcome.json(), outcome }
    }
}

/// Audits one program.
pub fn audit_case(source: &str, options: &[&str]) -> Audit {
    let folder = Folder::new();
    folder.audit(&folder.compile(source, false), options, &[])
}

/// Checks that the twin which wipes is clean and that the other leaks, and returns the other's audit.
pub fn audit_twins(source: &str, options: &[&str], arguments: &[&str]) -> Audit {
    let folder = Folder::new();
    folder.audit(&folder.compile(source, true), options, arguments).assert_verdict("clean");
    let audit = folder.audit(&folder.compile(source, false), options, arguments);
    audit.assert_verdict("leak");
    audit
}

/// A finished audit.
pub struct Audit {
    pub outcome: Outcome,
    pub report: Value,
}

impl Audit {
    pub fn findings(&self) -> impl Iterator<Item = &Value> {
        self.report["findings"].as_array().unwrap().iter()
    }

    pub fn counted(&self) -> impl Iterator<Item = &Value> {
        self.findings().filter(|finding| finding["counted"] == true)
    }

    #[track_caller]
    pub fn assert_verdict(&self, verdict: &str) {
        let status = [("clean", 0), ("leak", 1), ("inconclusive", 3)].iter().find(|it| it.0 == verdict).unwrap().1;
        assert!(self.report["verdict"] == verdict && self.outcome.status == status, "not {verdict}: {self}");
    }

    #[track_caller]
    pub fn assert_inconclusive(&self, reason: &str) {
        self.assert_verdict("inconclusive");
        assert!(self.report["reasons"].to_string().contains(reason), "no reason says {reason:?}: {self}");
    }

    /// The counted finding of a leak that has every field of `pattern`.
    #[track_caller]
    pub fn leak(&self, pattern: Value) -> &Value {
        self.assert_verdict("leak");
        self.counted().find(|finding| holds(finding, &pattern)).unwrap_or_else(|| panic!("no {pattern}: {self}"))
    }

    /// The frame of `function` among the writers of `finding`.
    #[track_caller]
    pub fn writer<'a>(&self, finding: &'a Value, function: &str) -> &'a Value {
        let frame = finding["written_by"].as_array().unwrap().iter().find(|frame| frame["function"] == function);
        frame.unwrap_or_else(|| panic!("{function} is not a writer: {self}"))
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n{}", self.report, self.outcome.stderr)
    }
}
