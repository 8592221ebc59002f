//! Writing files without losing any.

use std::any::TypeId;
use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Command};
use sysemu_replay::Destination;

use super::kind::OutputFile;
use super::write_buffered;

const FORCE: &str = "force";
/// Under these, a path names a descriptor that the caller has opened for us.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// Why a file is not written.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("{} exists: choose another name, or pass --force to replace it", .0.display())]
    Exists(PathBuf),
    #[error("{} is an input of this command; choose another name", .0.display())]
    IsInput(PathBuf),
    #[error("{} is named for two outputs; choose another name for one", .0.display())]
    NamedTwice(PathBuf),
}

/// The files that one command line asks for.
pub struct Outputs {
    files: Vec<OutputFile>,
    force: bool,
}

impl Outputs {
    /// Gives `--force` to each command that writes files.
    pub fn add_force(command: Command) -> Command {
        let command = command.mut_subcommands(Self::add_force);
        let is_output = |argument: &Arg| argument.get_value_parser().type_id() == TypeId::of::<OutputFile>();
        if !command.get_arguments().any(is_output) {
            return command;
        }
        let force = Arg::new(FORCE).long(FORCE).action(ArgAction::SetTrue).help("Replace files that exist");
        command.arg(force.help_heading(None))
    }

    /// Checks every output against the disk and against every input of the command line, before any work is done.
    pub fn of(mut matches: &ArgMatches) -> Result<Self, OutputError> {
        while let Some((_, inner)) = matches.subcommand() {
            matches = inner;
        }
        let outputs = Self {
            files: values(matches).cloned().collect(),
            force: matches!(matches.try_get_one(FORCE), Ok(Some(true))),
        };
        outputs.protect(named_files(matches))?;
        for (index, file) in outputs.files.iter().enumerate().filter(|(_, file)| !is_stream(&file.path)) {
            if outputs.files[..index].iter().any(|other| resolved(&other.path) == resolved(&file.path)) {
                return Err(OutputError::NamedTwice(file.path.clone()));
            }
            outputs.check(file)?;
        }
        Ok(outputs)
    }

    /// Checks the outputs against inputs that the command line does not name, such as those of a topology.
    pub fn protect(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), OutputError> {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let inputs: Vec<_> = inputs.into_iter().filter_map(|input| identity(input.as_ref())).collect();
        let is_input = |path: &Path| !is_device_or_pipe(path) && identity(path).is_some_and(|it| inputs.contains(&it));
        self.files
            .iter()
            .find(|file| is_input(&file.path))
            .map_or(Ok(()), |it| Err(OutputError::IsInput(it.path.clone())))
    }

    /// Whether `--force` was given.
    pub(super) fn may_replace(&self) -> bool {
        self.force
    }

    /// Where the recording `file` goes.
    pub fn destination(&self, file: &OutputFile) -> Destination {
        Destination { path: file.path.clone(), replace: self.force || is_stream(&file.path) || is_empty(&file.path) }
    }

    /// Writes `file` whole, or leaves what was there.
    pub fn write(&self, file: &OutputFile, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.check(file)?;
        let is_in_place = is_stream(&file.path) || file.path.metadata().is_ok_and(|it| !it.is_file());
        let written = if is_in_place { write_in_place(file, write) } else { replace(file, write) };
        written.with_context(|| format!("cannot write {}", file.path.display()))
    }

    fn check(&self, OutputFile { path, kind }: &OutputFile) -> Result<(), OutputError> {
        let is_free = path.symlink_metadata().is_err() || path.is_dir() || is_stream(path) || is_empty(path);
        if self.force || is_free || kind.is_in(path) { Ok(()) } else { Err(OutputError::Exists(path.clone())) }
    }
}

fn values<T: Clone + Send + Sync + 'static>(matches: &ArgMatches) -> impl Iterator<Item = &T> {
    matches.ids().filter_map(|id| matches.try_get_many(id.as_str()).ok().flatten()).flatten()
}

/// Each path and each word for a program, and what follows in values such as `file:PATH` and `light=PATH`.
fn named_files(matches: &ArgMatches) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = values(matches).cloned().chain(values::<OsString>(matches).map(Into::into)).collect();
    let inputs = matches.ids().map(|id| id.as_str()).filter(|id| matches.try_get_one::<OutputFile>(id).is_err());
    for value in inputs.filter_map(|id| matches.get_raw(id)).flatten().filter_map(|value| value.to_str()) {
        let tails = value.split(',').chain([value]).flat_map(|it| ["file:", "="].map(|mark| it.split_once(mark)));
        files.extend(tails.flatten().map(|(_, path)| path.into()));
    }
    files
}

fn is_device_or_pipe(path: &Path) -> bool {
    path.metadata().map(|it| it.file_type()).is_ok_and(|it| it.is_char_device() || it.is_fifo() || it.is_socket())
}

/// Whether writing to `path` can lose nothing.
fn is_stream(path: &Path) -> bool {
    is_device_or_pipe(path) || DESCRIPTORS.iter().any(|prefix| path.starts_with(prefix))
}

/// As `mktemp` leaves it.
fn is_empty(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
}

/// `path` without links, whether or not the file exists.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or(path)
}

fn write_in_place(file: &OutputFile, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let out = File::options().write(true).append(is_stream(&file.path)).open(&file.path)?;
    let old = out.metadata()?;
    if old.is_file() && old.mode() & 0o777 & !file.kind.mode() != 0 {
        out.set_permissions(Permissions::from_mode(old.mode() & file.kind.mode()))?;
    }
    write_buffered(out, write)
}

fn replace(file: &OutputFile, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let path = resolved(&file.path);
    let partial = sysemu_replay::partial_file(&path, file.kind.mode())?;
    write_buffered(partial.as_file(), write)?;
    // Some file systems report a full disk only now.
    if path.exists() {
        partial.as_file().sync_data()?;
    }
    Ok(partial.persist(path).map(drop)?)
}
