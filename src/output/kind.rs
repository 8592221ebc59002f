//! The kinds of file that commands write.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use sysemu_text::read_at_most;

/// A larger file is not taken for an earlier report.
const MAX_REPORT_BYTES: u64 = 256 << 20;

/// The value of an option that names a file to write. Such an option gives its command `--force`.
#[derive(Clone, Debug)]
pub struct OutputFile {
    pub path: PathBuf,
    pub kind: Kind,
}

/// What an output file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Recording,
    /// Memory, storage or a core.
    Dump,
    Sarif,
    Page,
    Capture,
    Waveform,
    FoldedStacks,
    FlameGraph,
    Coverage,
    Graph,
    Instructions,
    Firmware,
    GeneratedSource,
    Signal,
    Model,
    PredictedPath,
}

impl Kind {
    /// The `value_parser` of an option that names a file of this kind.
    pub fn file(self) -> impl TypedValueParser<Value = OutputFile> {
        PathBufValueParser::new().map(move |path| OutputFile { path, kind: self })
    }

    /// Whatever comes from a run can hold a secret, and is for its owner alone.
    pub(super) fn mode(self) -> u32 {
        if matches!(self, Self::Graph | Self::Firmware | Self::GeneratedSource) { 0o666 } else { 0o600 }
    }

    /// Whether `path` holds what an earlier command wrote as this kind. A run cannot be made again, and raw bytes cannot
    /// be told from any others, so that is never so for a recording or a dump.
    pub(super) fn is_in(self, path: &Path) -> bool {
        let recognise: fn(&[u8]) -> bool = match self {
            // A captured signal looks like a simulated one.
            Self::Recording | Self::Dump | Self::Signal => return false,
            Self::Model => |file| file.starts_with(sysemu_emissions::MODEL_MAGIC),
            Self::PredictedPath => |file| has_only(file, |line| line.starts_with("0x") && line.contains(" t=")),
            Self::Sarif => |file| holds(file, "/sarif-2.1.0.json\"") && holds(file, "\"name\": \"sysemu\""),
            Self::Page => |file| file.starts_with(b"<!doctype html>") && holds(file, "<title>sysemu report</title>"),
            // Guest time begins in 1970, so the top byte of the first frame's seconds is zero.
            Self::Capture => |file| file.starts_with(b"\x4d\x3c\xb2\xa1") && file.get(27).is_none_or(|&byte| byte == 0),
            Self::Waveform => |file| file.starts_with(b"$timescale 1 ns $end\n$scope module mote"),
            Self::FoldedStacks => |file| {
                let ends_in_count = |line: &str| line.rsplit_once(' ').is_some_and(|it| it.1.parse::<u64>().is_ok());
                holds(file, ";") && has_only(file, ends_in_count)
            },
            Self::FlameGraph => |file| file.starts_with(b"<svg ") && holds(file, "<title>all"),
            Self::Coverage => |file| file.starts_with(b"TN:\nSF:") && file.ends_with(b"end_of_record\n"),
            Self::Graph => |file| file.starts_with(b"digraph ") && holds(file, "node [shape=box fontname=monospace];"),
            Self::Instructions => {
                |file| has_only(file, |line| line.starts_with("0x") && line.get(7..10) == Some(" 0x"))
            }
            Self::Firmware => |file| file.starts_with(b"\x7fELF") && holds(file, ".sysemu."),
            Self::GeneratedSource => |file| file.starts_with(sysemu_pleiades::HEADING.as_bytes()),
        };
        read_at_most(path, MAX_REPORT_BYTES).is_ok_and(|file| recognise(&file))
    }
}

fn holds(file: &[u8], text: &str) -> bool {
    memchr::memmem::find(file, text.as_bytes()).is_some()
}

fn has_only(file: &[u8], is_line: impl Fn(&str) -> bool) -> bool {
    str::from_utf8(file).is_ok_and(|text| text.lines().all(is_line))
}
