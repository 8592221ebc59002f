//! The libraries' errors, as the exceptions of `sysemu.errors`.

use std::io;

use pyo3::prelude::*;
use sysemu::library::{OutputError, UsageError};
use sysemu_events::EventError;
use sysemu_images::{FirmwareError, GuestError, KernelError, Problem};
use sysemu_replay::{ReplayError, StoreError, TimeError};
use sysemu_session::script::ScriptError;
use sysemu_text::ReadError;

type Cause = dyn std::error::Error + 'static;

/// The exception for the outermost cause of `error` that has a class of its own.
pub fn exception(py: Python<'_>, error: &anyhow::Error) -> PyErr {
    let make = || {
        let class = |name| py.import("sysemu.errors")?.getattr(name);
        if let Some(usage) = error.downcast_ref::<UsageError>() {
            return class("UsageError")?.call1((without_usage(usage),));
        }
        let message = format!("{error:#}");
        match error.downcast_ref::<ScriptError>() {
            Some(script) => class("ScriptError")?.call1((message, script.line)),
            None => class(error.chain().find_map(class_of).unwrap_or("Error"))?.call1((message,)),
        }
    };
    make().map_or_else(|failure| failure, PyErr::from_value)
}

fn class_of(cause: &Cause) -> Option<&'static str> {
    if let Some(error) = cause.downcast_ref::<ReplayError>() {
        return Some(class_of_replay(error));
    }
    if let Some(error) = cause.downcast_ref::<EventError>() {
        return Some(if let EventError::Replay(inner) = error { class_of_replay(inner) } else { "QueryError" });
    }
    let is_unreadable = |error: &FirmwareError| matches!(error.problem, Problem::Unreadable(_));
    let is_file = cause.is::<io::Error>() || cause.is::<ReadError>() || cause.is::<StoreError>();
    let classes = [
        (cause.is::<OutputError>(), "OutputError"),
        (is_file || cause.downcast_ref().is_some_and(is_unreadable), "FileError"),
        (cause.is::<FirmwareError>() || cause.is::<KernelError>() || cause.is::<GuestError>(), "GuestError"),
        (cause.is::<TimeError>(), "QueryError"),
    ];
    classes.into_iter().find_map(|(applies, class)| applies.then_some(class))
}

fn class_of_replay(error: &ReplayError) -> &'static str {
    match error {
        ReplayError::Exists(_) => "OutputError",
        ReplayError::Store(StoreError::Io { .. }) => "FileError",
        ReplayError::Build(_) => "GuestError",
        _ => "RecordingError",
    }
}

/// The cause and any tip. The synopsis and the pointer to `--help` mean nothing in Python.
fn without_usage(error: &UsageError) -> String {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n").map(str::trim);
    paragraphs.take_while(|it| !it.starts_with("Usage:") && !it.starts_with("For more")).collect::<Vec<_>>().join("; ")
}
