//! A person at a terminal, played by tmux, and signals.

use std::thread::sleep;
use std::time::Duration;

use crate::support::{Folder, Outcome, SYSEMU};

/// A tmux server of the test's own, with one shell.
struct Terminal<'a>(&'a Folder);

impl<'a> Terminal<'a> {
    fn open(folder: &'a Folder, rows: u32, command: &str) -> Self {
        let terminal = Self(folder);
        terminal.tmux(&["new-session", "-d", "-x", "100", "-y", &rows.to_string(), "sh", "-c", command]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let output = self.0.command("tmux").args(["-S", "tmux.socket", "-f", "/dev/null"]).args(arguments).output();
        Outcome::from(output.expect("scripts/setup installs tmux")).stdout
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    #[track_caller]
    fn await_text(&self, text: &str) {
        for _ in 0..3000 {
            if self.tmux(&["capture-pane", "-p"]).contains(text) {
                return;
            }
            sleep(Duration::from_millis(40));
        }
        panic!("{text:?} is not on the screen:\n{}", self.tmux(&["capture-pane", "-p"]));
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-session"]);
    }
}

#[test]
fn keys_switch_taint_set_a_mark_and_quit_and_the_terminal_is_restored() {
    let folder = Folder::new();
    let session =
        format!("stty -g >before; '{SYSEMU}' record --guest tiny --taint keyboard; stty -g >after; echo over; cat");
    let terminal = Terminal::open(&folder, 30, &session);
    terminal.await_text("tiny login:");
    terminal.press(&["C-a", "t", "alice", "Enter"]);
    terminal.await_text("taint off");
    terminal.await_text("Password:");
    terminal.press(&["C-a", "t", "swordfish", "Enter"]);
    terminal.await_text("Welcome, alice");
    terminal.press(&["C-a", "m"]);
    terminal.await_text("t=mark1");
    terminal.press(&["C-a", "x"]);
    terminal.await_text("over");

    assert_eq!(folder.read("before"), folder.read("after"));
    let answer = folder.run("query --where-tainted t=mark1 --show-secret").exits(0).prints("\"swordfish\"");
    assert!(!answer.stdout.contains("alice"), "{answer}");
    folder.run("replay --verify").exits(0);
}

#[test]
fn a_signal_closes_the_recording_and_restores_the_terminal() {
    for signal in ["INT", "TERM"] {
        let folder = Folder::new();
        folder.write("record.sh", format!("echo $$ >pid; exec '{SYSEMU}' record --guest tiny"));
        let session = "stty -g >before; sh record.sh; status=$?; stty -g >after; echo status $status; cat";
        let terminal = Terminal::open(&folder, 30, session);
        terminal.await_text("tiny login:");
        folder.command("sh").args(["-c", &format!("kill -{signal} $(cat pid)")]).status().unwrap();
        terminal.await_text("status 0");
        terminal.await_text("the run was interrupted");

        assert_eq!(folder.read("before"), folder.read("after"));
        assert_eq!(terminal.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
        assert_eq!(folder.run("info --json").json()["complete"], true);
    }
}

#[test]
fn a_silent_run_shows_its_time_on_a_terminal_and_not_in_a_pipe() {
    let folder = Folder::new();
    let session = format!("'{SYSEMU}' run --guest tiny </dev/null >console");
    let terminal = Terminal::open(&folder, 30, &session);
    terminal.await_text("s of guest time");
    assert!(!String::from_utf8_lossy(&folder.read("console")).contains("guest time"));
}

#[test]
fn progress_stands_below_an_open_line_and_leaves_no_trace() {
    let folder = Folder::new();
    folder.write("run.sh", format!("echo $$ >pid; exec '{SYSEMU}' run --guest tiny </dev/null"));
    // So few rows that the prompt is on the last.
    let terminal = Terminal::open(&folder, 3, "sh run.sh; cat");
    terminal.await_text("s of guest time");
    terminal.await_text("tiny login:\n");
    folder.shell("kill $(cat pid)");
    terminal.await_text("tiny login:\nEnded at");
}

#[test]
fn a_guest_cannot_set_the_terminals_title_but_a_pipe_gets_every_byte() {
    let folder = Folder::new();
    folder.write("script", "wait \"# \"\nsend \"printf 'be\\\\033]2;stolen\\\\007fore\\\\n'\\n\"\nwait \"fore\\n\"\n");
    folder.run("record --console serial --script script").exits(0);
    folder.run("replay").exits(0).prints("be\x1b]2;stolen\x07fore");
    let terminal = Terminal::open(&folder, 30, &format!("'{SYSEMU}' replay; cat"));
    terminal.await_text("before");
    assert!(!terminal.tmux(&["display-message", "-p", "#{pane_title}"]).contains("stolen"));
}
