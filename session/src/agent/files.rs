//! Putting files into the guest.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sysemu_linux::START_FILE;

use super::call::{BUFFER, BUFFER_BYTES, O_RDWR};
use super::{Agent, Call, Descriptor, Syscall, User};
use crate::live::Runner;
use crate::piece::Piece;

const O_RDONLY: u64 = 0;
const O_CREAT: u64 = 0o100;

/// Something for the guest's file system.
#[derive(Clone, Debug)]
pub struct GuestFile {
    /// An absolute path.
    pub path: PathBuf,
    pub contents: Contents,
}

/// What is at a path.
#[derive(Clone, Debug)]
pub enum Contents {
    Regular { data: Piece, permissions: u32 },
    Link(PathBuf),
    Folder,
}

impl<'a, S: Runner<'a>> Agent<'_, S> {
    /// Creates `files` and the folders above them, replacing what is there.
    pub fn install(&mut self, files: &[GuestFile]) -> Result<()> {
        let mut folders = HashSet::new();
        for file in files {
            self.install_one(file, &mut folders).with_context(|| {
                format!("cannot copy {} into the guest, whose files may fill half of --memory", file.path.display())
            })?;
        }
        Ok(())
    }

    fn install_one<'f>(&mut self, file: &'f GuestFile, folders: &mut HashSet<&'f Path>) -> Result<()> {
        let own_name = usize::from(!matches!(file.contents, Contents::Folder));
        let missing: Vec<_> = file.path.ancestors().skip(own_name).take_while(|path| folders.insert(path)).collect();
        for folder in missing.into_iter().rev() {
            // It may exist. Any other failure shows when it is used.
            self.attempt(Call::new(Syscall::Mkdir).text(folder.as_os_str().as_bytes()).value(0o755))?;
        }
        let path = file.path.as_os_str().as_bytes();
        match &file.contents {
            Contents::Folder => Ok(()),
            Contents::Link(target) => {
                // The host's folders may have it already, perhaps as another name of its own target.
                if self.attempt(Call::new(Syscall::Access).text(path).value(0))?.value().is_ok() {
                    return Ok(());
                }
                self.attempt(Call::new(Syscall::Unlink).text(path))?;
                self.call(Call::new(Syscall::Symlink).text(target.as_os_str().as_bytes()).text(path)).map(drop)
            }
            Contents::Regular { data, permissions } => {
                // Writing through one of busybox's links would replace busybox.
                self.attempt(Call::new(Syscall::Unlink).text(path))?;
                let descriptor = self.open(path, O_RDWR | O_CREAT, *permissions)?;
                self.write(descriptor, data)?;
                self.close(descriptor)
            }
        }
    }

    /// Makes a file that only root, or else `owner`, can read.
    pub fn private_file(&mut self, path: &Path, contents: &[Piece], owner: Option<&User>) -> Result<()> {
        let empty = Contents::Regular { data: Piece::default(), permissions: 0o600 };
        self.install(&[GuestFile { path: path.into(), contents: empty }])?;
        let file = self.open(path.as_os_str().as_bytes(), O_RDWR, 0)?;
        contents.iter().try_for_each(|piece| self.write(file, piece))?;
        owner.into_iter().try_for_each(|owner| self.give(file, owner))?;
        self.close(file)
    }

    pub(super) fn give(&mut self, file: Descriptor, owner: &User) -> Result<()> {
        self.call(Call::new(Syscall::Fchown).value(file.0).value(owner.id.into()).value(owner.group.into())).map(drop)
    }

    /// Makes an empty file, and returns a descriptor that reads it and one that writes it.
    pub fn scratch_file(&mut self, path: &Path) -> Result<[Descriptor; 2]> {
        let path = path.as_os_str().as_bytes();
        let writer = self.open(path, O_RDWR | O_CREAT, 0o444)?;
        Ok([self.open(path, O_RDONLY, 0)?, writer])
    }

    /// Makes a socket at `path` that takes every datagram, and drops it.
    pub fn sink_socket(&mut self, path: &str) -> Result<()> {
        const AF_UNIX: u16 = 1;
        const SOCK_DGRAM: u64 = 2;
        const SOL_SOCKET: u64 = 1;
        const SO_ATTACH_FILTER: u64 = 26;
        /// The filter `ret #0`, which keeps no byte.
        const DROP_ALL: u64 = 6;
        let socket = self.call(Call::new(Syscall::Socket).value(AF_UNIX.into()).value(SOCK_DGRAM).value(0))?;
        // A `sock_fprog` of one instruction, which follows it.
        let option = Call::new(Syscall::Setsockopt).value(socket).value(SOL_SOCKET).value(SO_ATTACH_FILTER);
        self.call(option.words(&[1, BUFFER + 16, DROP_ALL]).value(16))?;
        let address = [&AF_UNIX.to_le_bytes(), path.as_bytes(), &[0]].concat();
        let length = address.len() as u64;
        self.call(Call::new(Syscall::Bind).value(socket).data(Piece::clean(address)).value(length))?;
        self.call(Call::new(Syscall::Chmod).text(path.as_bytes()).value(0o666)).map(drop)
    }

    /// Has the kernel put each program at the same addresses in every run.
    pub fn fix_addresses(&mut self) -> Result<()> {
        self.set_kernel_setting("kernel/randomize_va_space", "0")
    }

    /// Writes to a file below `/proc/sys`.
    pub(crate) fn set_kernel_setting(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = self.open(format!("/proc/sys/{name}").as_bytes(), O_RDWR, 0)?;
        self.write(setting, &Piece::clean(value))?;
        self.close(setting)
    }

    /// Leaves the file by whose age those that the guest writes from now on are told from those that it was given.
    pub(crate) fn note_start(&mut self) -> Result<()> {
        // A file's time moves in ticks of up to 10 ms.
        self.sleep(Duration::from_millis(10))?;
        let file = self.open(START_FILE.as_bytes(), O_RDWR | O_CREAT, 0o444)?;
        self.close(file)
    }

    /// Whether there is no room left for files.
    pub(crate) fn is_full(&mut self) -> Result<bool> {
        const STATFS_BYTES: usize = 120;
        const FREE_BLOCKS: usize = 3;
        let call = Call::new(Syscall::Statfs).text(b"/").value(BUFFER).reply(STATFS_BYTES);
        let reply = self.attempt(call)?;
        Ok(reply.value().is_ok() && reply.bytes.as_chunks().0[FREE_BLOCKS] == [0; 8])
    }

    /// Writes all of `data`.
    pub fn write(&mut self, to: Descriptor, data: &Piece) -> Result<()> {
        for chunk in data.bytes.chunks(BUFFER_BYTES) {
            let (piece, length) = (Piece { bytes: chunk.into(), source: data.source.clone() }, chunk.len() as u64);
            ensure!(
                self.call(Call::new(Syscall::Write).value(to.0).data(piece).value(length))? == length,
                "it is full"
            );
        }
        Ok(())
    }

    pub fn close(&mut self, descriptor: Descriptor) -> Result<()> {
        self.call(Call::new(Syscall::Close).value(descriptor.0)).map(drop)
    }

    pub(crate) fn open(&mut self, path: &[u8], flags: u64, permissions: u32) -> Result<Descriptor> {
        self.call(Call::new(Syscall::Open).text(path).value(flags).value(permissions.into())).map(Descriptor)
    }
}
