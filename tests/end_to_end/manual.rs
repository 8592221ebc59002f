//! Runs the README and the guides as a reader would, in a copy of the examples.
//!
//! In a `console` block, a line that starts with `$ ` is run, with the `(gdb) ` lines after it as gdb's commands. The other
//! lines are what it must print. There, `...` stands for any text, or alone for any lines, and addresses and numbers of
//! three digits or more may differ. A `diff` block is an edit to make.
//!
//! `scripts/check-release` runs the tests in `pages` on an installed command, and a copy of the manual.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::support::{Folder, Outcome, ROOT, SYSEMU};

/// One test for each page, and one that no page lacks its test.
macro_rules! pages {
    ($($test:ident: $page:literal,)*) => {
        mod pages {
            $(#[test] fn $test() { super::follow($page) })*
        }

        #[test]
        fn every_guide_is_run() {
            for guide in fs::read_dir(format!("{ROOT}/docs/guides")).unwrap() {
                let page = format!("docs/guides/{}", guide.unwrap().file_name().display());
                assert!([$($page),*].contains(&page.as_str()), "{page}");
            }
        }
    };
}

pages! {
    readme: "README.md",
    audit_a_secret: "docs/guides/audit-a-secret.md",
    debug_backwards: "docs/guides/debug-backwards.md",
    thread_bugs: "docs/guides/thread-bugs.md",
    check_memory: "docs/guides/check-memory.md",
    run_motes: "docs/guides/run-motes.md",
    explore_paths: "docs/guides/explore-paths.md",
}

/// The folder that holds the command.
fn bin() -> PathBuf {
    env::var_os("SYSEMU_TEST_BIN").map_or_else(|| Path::new(SYSEMU).parent().unwrap().into(), PathBuf::from)
}

fn follow(page: &str) {
    let (folder, root) = (Folder::new(), env::var("SYSEMU_TEST_MANUAL").unwrap_or(ROOT.into()));
    assert!(bin().join("sysemu").is_file(), "{} has no sysemu", bin().display());
    folder.shell(&format!("mkdir images; cp -r '{root}/examples' .; cp -r '{root}/images/firmware' images"));
    let (text, mut status, mut commands) = (fs::read_to_string(format!("{root}/{page}")).unwrap(), 0, 0);
    for block in text.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("diff", diff) => edit(&folder, diff),
            ("console", session) => {
                for step in session.strip_prefix("$ ").unwrap().split("\n$ ") {
                    (status, commands) = (run(&folder, step, status), commands + 1);
                }
            }
            (_, other) => assert!(!other.lines().any(|it| it.starts_with("sysemu ")), "{page} does not test {other}"),
        }
    }
    assert!(commands > 0, "{page} has no commands");
}

/// Returns the exit status, which the next step sees as `$?`.
fn run(folder: &Folder, step: &str, last_status: i32) -> i32 {
    let (command, rest) = step.split_once('\n').unwrap_or((step, ""));
    let (typed, expected): (Vec<_>, Vec<_>) = rest.lines().partition(|line| line.starts_with("(gdb) "));
    let for_gdb = if typed.is_empty() { "" } else { "-- -nx -batch \"$@\"" };
    let mut shell = folder.command("sh");
    shell.args(["-c", &format!("exec 2>&1; PATH=$0:$PATH; (exit {last_status}); {command} {for_gdb}")]);
    shell.arg(bin()).args(typed.iter().flat_map(|line| ["-ex", &line[6..]]));
    let outcome = Outcome::from(shell.output().unwrap());
    let printed: Vec<_> = outcome.stdout.lines().collect();
    let [expected, printed] = [expected, printed].map(|lines| Vec::from_iter(lines.into_iter().filter_map(steady)));
    assert!(lines_match(&expected, &printed), "the manual has\n$ {step}\nand the command gave {outcome}");
    outcome.status
}

fn edit(folder: &Folder, diff: &str) {
    let (heading, lines) = diff.split_once('\n').unwrap();
    let without =
        |sign| String::from_iter(lines.lines().filter(|it| !it.starts_with(sign)).map(|it| format!("{}\n", &it[1..])));
    let file = heading.strip_prefix("--- ").unwrap();
    let (text, old) = (folder.text(file), without('+'));
    assert_eq!(text.matches(&old).count(), 1, "{diff}");
    folder.write(file, text.replace(&old, &without('-')));
}

/// A line without its spacing and what differs from host to host, unless it is blank.
fn steady(line: &str) -> Option<String> {
    let line = Vec::from_iter(line.split_whitespace()).join(" ");
    let (mut result, mut rest) = (String::new(), line.as_str());
    while let Some(start) = rest.find(|it: char| it.is_ascii_digit()) {
        let length = rest[start..].find(|it: char| !it.is_ascii_hexdigit() && !"x,.".contains(it));
        let number = rest[start..][..length.unwrap_or(rest.len() - start)].trim_end_matches([',', '.']);
        result.extend([&rest[..start], if number.len() < 3 { number } else { "#" }]);
        rest = &rest[start + number.len()..];
    }
    (!line.is_empty()).then(|| result + rest)
}

fn lines_match(expected: &[String], printed: &[String]) -> bool {
    match (expected, printed) {
        ([any, rest @ ..], _) if any == "..." => (0..=printed.len()).any(|at| lines_match(rest, &printed[at..])),
        ([pattern, rest @ ..], [line, more @ ..]) => text_matches(pattern, line) && lines_match(rest, more),
        _ => expected.is_empty() && printed.is_empty(),
    }
}

fn text_matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else { return pattern == text };
    let has_tail = |text: &str| (0..=text.len()).filter_map(|at| text.get(at..)).any(|it| text_matches(rest, it));
    text.strip_prefix(start).is_some_and(has_tail)
}

#[test]
fn only_addresses_long_numbers_and_gaps_may_differ() {
    let lines = |text: &str| Vec::from_iter(text.lines().filter_map(steady));
    let expected = lines("24 bytes at 0x1f00 (pid 112), in ...\n...\nlogin.c:6");
    assert!(lines_match(&expected, &lines("24 bytes at 0xabc (pid 109), in main\none\ntwo\n  login.c:6")));
    for wrong in
        ["25 bytes at 0xabc (pid 109), in main\nlogin.c:6", "24 bytes at 0xabc (pid 109), in main\nlogin.c:6\nmore"]
    {
        assert!(!lines_match(&expected, &lines(wrong)), "{wrong}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |line: &str| {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    let mut broken = Vec::new();
    for page in ["*.md", "docs/**/*.md"].iter().flat_map(|it| glob::glob(&format!("{ROOT}/{it}")).unwrap().flatten()) {
        let text = fs::read_to_string(&page).unwrap();
        let prose = String::from_iter(text.split('`').step_by(2));
        for link in prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|it| it.starts_with('#') && anchor(it) == heading);
            let exists = target.exists() && (heading.is_empty() || fs::read_to_string(&target).is_ok_and(has_heading));
            broken.extend((!exists && !link.contains("://")).then(|| format!("{}: {link}", page.display())));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn help_lists_each_command_under_one_job() {
    let folder = Folder::new();
    folder.run("man --into man").exits(0);
    let help = folder.run("--help").exits(0).prints("Follow a secret:\n  audit ").stdout;
    for page in fs::read_dir(folder.path("man")).unwrap() {
        let file = page.unwrap().file_name().into_string().unwrap();
        if let ["sysemu", command, "1"] = Vec::from_iter(file.split(['-', '.']))[..] {
            assert_eq!(help.matches(&format!("\n  {command} ")).count(), 1, "{command} in {help}");
        }
    }
}
