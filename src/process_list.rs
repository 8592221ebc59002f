//! Takes `--secret TEXT` out of the command line that `ps` shows to every user of the host.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const OPTION: &[u8] = b"--secret";
/// The place of `arg_start` in proc_pid_stat(5), counted from the field after the process's name.
const ARG_START: usize = 48 - 3;

/// Overwrites the option's values in this process's own arguments, which must have been read already.
pub fn hide_secrets() -> io::Result<()> {
    let line = fs::read("/proc/self/cmdline")?;
    let stat = String::from_utf8_lossy(&fs::read("/proc/self/stat")?).into_owned();
    let field = stat.rsplit_once(')').and_then(|(_, fields)| fields.split_whitespace().nth(ARG_START));
    let start: u64 = field.and_then(|field| field.parse().ok()).ok_or(io::ErrorKind::Unsupported)?;
    let memory = File::options().write(true).open("/proc/self/mem")?;
    // Zeros, unlike stars, do not show its length in `ps`.
    secrets_in(&line).try_for_each(|secret| memory.write_all_at(&vec![0; secret.len()], start + secret.start as u64))
}

/// Whether `word` is the option, with or without its value.
pub fn is_secret_option(word: &[u8]) -> bool {
    word.strip_prefix(OPTION).is_some_and(|rest| matches!(rest, [] | [b'=', ..]))
}

/// Where the values are in `line`, whose words each end in a zero.
fn secrets_in(line: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let (mut start, mut follows_option) = (0, false);
    line.split(|&byte| byte == 0).filter_map(move |word| {
        let whole = start..start + word.len();
        start = whole.end + 1;
        if std::mem::replace(&mut follows_option, word == OPTION) {
            return Some(whole);
        }
        (is_secret_option(word) && word != OPTION).then(|| whole.start + OPTION.len() + 1..whole.end)
    })
}
