//! Runs the built command in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{fmt, fs};

use serde_json::Value;
use tempfile::TempDir;

/// The path of the command under test.
pub const SYSEMU: &str = env!("CARGO_BIN_EXE_sysemu");

/// The root of the checkout.
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Shared by all tests, so that Linux is fetched and booted once.
pub fn cache() -> PathBuf {
    std::env::var_os("SYSEMU_CACHE").map_or_else(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"), PathBuf::from)
}

/// A temporary working folder.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `program`, set up to run here with no input.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("SYSEMU_CACHE", cache()).stdin(Stdio::null());
        command
    }

    /// Runs a program of the host with the words of `line`, and then `more`, which may hold spaces.
    #[track_caller]
    pub fn tool(&self, line: &str, more: &[&str]) -> Outcome {
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        match self.command(program).args(arguments.split_whitespace()).args(more).output() {
            Ok(output) => output.into(),
            Err(error) => panic!("{program}, which scripts/setup installs: {error}"),
        }
    }

    /// Compiles `source`, which is relative to `tests/programs`. `compiler` includes its flags.
    #[track_caller]
    pub fn build(&self, compiler: &str, source: &str, output: &str) {
        let source = Path::new(ROOT).join("tests/programs").join(source);
        self.tool(compiler, &[source.to_str().unwrap(), "-o", output]).exits(0);
    }

    /// Runs a shell command that must succeed, and returns what it prints. `$PROGRAMS` is `tests/programs`.
    #[track_caller]
    pub fn shell(&self, line: &str) -> String {
        let mut command = self.command("sh");
        command.args(["-ec", &format!("PATH=$PATH:/usr/sbin; {line}")]);
        command.env("PROGRAMS", Path::new(ROOT).join("tests/programs"));
        Outcome::from(command.output().unwrap()).exits(0).stdout
    }

    /// Checks that `query --where-tainted OPTIONS` has a finding for each of `patterns`, and returns the first's.
    #[track_caller]
    pub fn finds(&self, options: &str, patterns: &[Value]) -> Value {
        let answer = self.run(&format!("query --where-tainted --no-writers --json {options}")).exits(0).json();
        let find = |pattern| {
            let found = answer["findings"].as_array().unwrap().iter().find(|finding| holds(finding, pattern));
            found.unwrap_or_else(|| panic!("no {pattern} in {answer}")).clone()
        };
        patterns.iter().map(find).collect::<Vec<_>>().remove(0)
    }

    /// Runs `sysemu` with these arguments.
    pub fn sysemu(&self, arguments: &[&str]) -> Outcome {
        self.command(SYSEMU).args(arguments).output().unwrap().into()
    }

    /// Runs `sysemu` with the words of `line`.
    pub fn run(&self, line: &str) -> Outcome {
        self.sysemu(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// Like [`run`](Self::run), with `cache` in this folder as the cache.
    pub fn run_with_own_cache(&self, line: &str) -> Outcome {
        let mut command = self.command(SYSEMU);
        command.args(line.split_whitespace()).env("SYSEMU_CACHE", self.path("cache")).output().unwrap().into()
    }

    /// Like [`run`](Self::run), after `ulimit` with these options.
    pub fn run_limited(&self, limit: &str, line: &str) -> Outcome {
        let script = format!("ulimit {limit} && exec \"$0\" {line}");
        self.command("sh").args(["-c", &script, SYSEMU]).output().unwrap().into()
    }
}

/// What a command did.
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self}");
        self
    }

    /// Standard output, which must be one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "{text:?} is not on standard output: {self}");
        self
    }

    #[track_caller]
    pub fn remarks(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not on standard error: {self}");
        self
    }

    /// Checks for exit status 2 and one error message that holds each of `parts`.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) {
        let errors = self.stderr.lines().filter(|line| line.starts_with("error: ")).count();
        assert!(self.status == 2 && errors == 1, "not one error: {self}");
        parts.iter().fold(self, |outcome, part| outcome.remarks(part));
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "exit status {}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

/// Whether `value` has every field of `pattern`, at any depth.
pub fn holds(value: &Value, pattern: &Value) -> bool {
    match pattern.as_object() {
        Some(fields) => fields.iter().all(|(name, pattern)| holds(&value[name], pattern)),
        None => value == pattern,
    }
}
