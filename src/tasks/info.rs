//! A summary of a recording.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Serialize, Serializer};
use sysemu_audit::Redactor;
use sysemu_core::Channel;
use sysemu_pc::keyboard;
use sysemu_replay::{Action, Description, Entry, Mark, Recording, Unstarted};
use sysemu_session::program::{ProcessLife, recorded_processes};
use sysemu_text::Escaped;

/// What `sysemu info` tells.
#[derive(Clone, Debug, Serialize)]
pub struct Info {
    pub path: PathBuf,
    pub format_version: u32,
    /// The version of sysemu that wrote it, unless it ends before its first checkpoint.
    pub written_by: Option<String>,
    /// Whether the recorder closed the file.
    pub complete: bool,
    pub machine: Description,
    /// Over all processors, like `branches` and `cycles`.
    pub instructions: u64,
    pub branches: u64,
    pub cycles: u64,
    /// Guest time.
    pub seconds: f64,
    /// Why the machine stopped, if it did so by itself.
    pub halt: Option<String>,
    /// The sources that were tracked while recording, and the policy.
    pub taint: String,
    pub policy: String,
    pub checkpoints: usize,
    /// The hash of the machine's whole state at the last checkpoint.
    pub state_hash: String,
    pub log_entries: u64,
    pub log_bytes: u64,
    pub file_bytes: u64,
    /// In JSON, each name with its instruction count.
    #[serde(serialize_with = "marks_by_name")]
    pub marks: Vec<Mark>,
    /// Those of a recorded program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<Vec<ProcessLife>>,
    /// The input log, if it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Vec<LoggedInput>>,
}

fn marks_by_name<S: Serializer>(marks: &[Mark], serializer: S) -> Result<S::Ok, S::Error> {
    let latest: std::collections::BTreeMap<_, _> =
        marks.iter().map(|mark| (&mark.name, mark.moment.instructions)).collect();
    latest.serialize(serializer)
}

/// One entry of the input log.
#[derive(Clone, Debug, Serialize)]
pub struct LoggedInput {
    pub processor: usize,
    /// With `pc`, the key under which it is logged.
    pub branches: u64,
    pub pc: u64,
    pub instructions: u64,
    pub seconds: f64,
    /// The channel, or `mark`, `taint` or `tag`.
    pub kind: String,
    /// How many bytes entered the machine.
    pub length: usize,
    /// The text that was typed or sent, unless it is hidden; or a name.
    pub text: Option<String>,
}

impl Info {
    /// Summarises `recording`, after checking it for damage.
    pub fn of(recording: &Recording) -> Result<Self> {
        recording.check()?;
        let (end, settings) = (recording.end(), &recording.taint().settings);
        let (counts, last) = (end.total(), recording.checkpoints().last());
        Ok(Self {
            path: recording.path().into(),
            format_version: recording.format_version(),
            written_by: Some(recording.written_by().into()),
            complete: recording.is_complete(),
            machine: recording.description().clone(),
            instructions: counts.instructions,
            branches: counts.branches,
            cycles: counts.ticks,
            seconds: end.time.seconds(),
            halt: recording.halt().map(ToString::to_string),
            taint: settings.sources.to_string(),
            policy: settings.policy.to_string(),
            checkpoints: recording.checkpoints().len(),
            state_hash: last.map(|checkpoint| format!("{:016x}", checkpoint.digest.0)).unwrap_or_default(),
            log_entries: end.entries,
            log_bytes: recording.log_bytes(),
            file_bytes: recording.file_bytes(),
            marks: recording.marks().into(),
            processes: recorded_processes(recording)?,
            inputs: None,
        })
    }

    /// Summarises a recording that holds no run.
    pub fn of_unstarted(Unstarted { path, file_bytes, format_version, description }: Unstarted) -> Self {
        Self {
            path,
            format_version,
            written_by: None,
            complete: false,
            machine: description,
            instructions: 0,
            branches: 0,
            cycles: 0,
            seconds: 0.0,
            halt: None,
            taint: String::new(),
            policy: String::new(),
            checkpoints: 0,
            state_hash: String::new(),
            log_entries: 0,
            log_bytes: 0,
            file_bytes,
            marks: Vec::new(),
            processes: None,
            inputs: None,
        }
    }

    /// Hides the names of marks that an audited program made from its secret.
    pub fn redacted(mut self, recording: &Recording) -> Result<Self> {
        let redactor = Redactor::of_recording(recording, &[], false)?;
        let logged = self.inputs.iter_mut().flatten().filter(|it| it.kind == "mark").filter_map(|it| it.text.as_mut());
        logged.chain(self.marks.iter_mut().map(|mark| &mut mark.name)).for_each(|name| redactor.hide_names(name));
        Ok(self)
    }

    /// Adds the input log. Text that was typed may be a password, so it shows only with `reveal`.
    pub fn with_inputs(self, recording: &Recording, reveal: bool) -> Result<Self> {
        let inputs = recording.entries().map(|entry| Ok(describe(entry?, reveal))).collect::<Result<_>>()?;
        Ok(Self { inputs: Some(inputs), ..self })
    }
}

fn describe(Entry { moment, action }: Entry, reveal: bool) -> LoggedInput {
    let (kind, length, text) = match action {
        Action::Input { channel, bytes, .. } => {
            let text = match channel {
                Channel::Keyboard if reveal => Some(Escaped(keyboard::typed_text(&bytes)).to_string()),
                Channel::Serial if reveal => Some(Escaped(&bytes).to_string()),
                _ => None,
            };
            (format!("{channel:?}").to_lowercase(), bytes.len(), text)
        }
        Action::Mark(name) => ("mark".into(), 0, Some(name)),
        Action::TaintOn(label) => ("taint".into(), 0, Some(label.map_or("on".into(), |label| format!("on {label}")))),
        Action::TaintOff => ("taint".into(), 0, Some("off".into())),
        Action::Tag { source, .. } => ("tag".into(), 0, Some(source.to_string())),
    };
    let (processor, branches, pc, instructions) = (moment.processor, moment.branches, moment.pc, moment.instructions);
    LoggedInput { processor, branches, pc, instructions, seconds: moment.time.seconds(), kind, length, text }
}
