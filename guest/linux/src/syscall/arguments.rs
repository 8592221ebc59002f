//! What the arguments of a system call mean.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;

use sysemu_core::Registers;
use sysemu_ir::Reg;
use sysemu_x86::registers::{RBP, RBX, RCX, RDI, RDX, RSI};

use super::decode::SystemCall;
use crate::guest::Vmi;
use crate::process::Process;
use crate::raw::{PAGE_SIZE, little_endian};

const AT_FDCWD: i32 = -100;
const PATH_MAX: usize = 4096;
const PROT_EXEC: u64 = 0x4;
/// The kernel refuses more vectors, or messages, in one call.
const UIO_MAXIOV: u64 = 1024;
/// The sizes of `struct msghdr` and `struct mmsghdr`, in words.
const MESSAGE_WORDS: usize = 7;
const MULTIPLE_MESSAGE_WORDS: u64 = 8;

/// What a system call has done to its caller's mappings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remapping {
    /// These addresses hold something new.
    Map(Range<u64>),
    Unmap(Range<u64>),
    /// The pages of `from` are now at the start of `to`.
    Move {
        from: Range<u64>,
        to: Range<u64>,
    },
    /// The heap that follows the program ends here.
    Break(u64),
}

impl SystemCall {
    /// What it has done, if it has returned `result`.
    pub fn remapping(&self, result: u64) -> Option<Remapping> {
        let [start, length, new_length, ..] = self.arguments;
        let pages =
            |start: u64, length: u64| Some(start..start.checked_add(length)?.checked_next_multiple_of(PAGE_SIZE)?);
        Some(match self.name() {
            "mmap" => Remapping::Map(pages(result, length)?),
            "munmap" => Remapping::Unmap(pages(start, length)?),
            "mremap" => Remapping::Move { from: pages(start, length)?, to: pages(result, new_length)? },
            "brk" => Remapping::Break(result),
            _ => return None,
        })
    }

    /// Whether it may make a process that shares its caller's pages until either writes to them.
    pub fn may_fork(&self) -> bool {
        const CLONE_VM: u64 = 0x100;
        matches!(self.name(), "fork" | "clone3") || self.name() == "clone" && self.arguments[0] & CLONE_VM == 0
    }

    /// The registers of the leading arguments that the kernel always uses. Most calls are not listed.
    pub fn used_registers(&self) -> &'static [Reg] {
        let count = match self.name() {
            "exit" | "exit_group" | "close" | "dup" | "fsync" | "chdir" | "unlink" | "alarm" | "ioctl" | "fcntl" => 1,
            "open" | "kill" | "dup2" | "ftruncate" | "munmap" | "mmap" | "listen" | "shutdown" | "fchmod" => 2,
            "read" | "write" | "readv" | "writev" | "pread64" | "pwrite64" | "lseek" | "openat" | "poll" | "socket"
            | "connect" | "bind" | "sendto" | "recvfrom" | "mprotect" => 3,
            _ => 0,
        };
        // The vDSO moves a 32-bit call's second argument.
        if self.word_bytes() == 4 { &[RBX][..count.min(1)] } else { &[RDI, RSI, RDX][..count] }
    }

    /// The register that holds its path or its buffer, just after its instruction. Most calls are not listed.
    pub fn pointer_register(&self, registers: &Registers) -> Option<Reg> {
        let has_buffer = matches!(self.name(), "read" | "readv" | "pread64" | "recvfrom" | "recvmsg")
            || matches!(self.name(), "write" | "writev" | "pwrite64" | "sendto" | "sendmsg");
        let address = self.path_argument().map(|(path, _)| path).or(has_buffer.then_some(self.arguments[1]));
        // The vDSO may have moved a 32-bit call's second argument to RBP.
        let candidates: &[Reg] = if self.word_bytes() == 4 { &[RBX, RCX, RBP] } else { &[RDI, RSI] };
        candidates.iter().copied().find(|&register| Some(registers.get(register)) == address)
    }

    /// Whether its process can have new code afterwards, short of a new program.
    pub fn maps_code(&self) -> bool {
        matches!(self.name(), "mmap" | "mprotect" | "pkey_mprotect") && self.arguments[2] & PROT_EXEC != 0
    }

    /// The addresses that it unmaps.
    pub fn unmapped(&self) -> Option<Range<u64>> {
        let [start, length, ..] = self.arguments;
        (self.name() == "munmap").then(|| start..start.saturating_add(length))
    }

    /// Whether it passes data, or the end of it, to the descriptor in its first argument.
    pub fn sends(&self) -> bool {
        matches!(self.name(), "write" | "writev" | "sendto" | "sendmsg" | "sendmmsg" | "connect" | "shutdown" | "close")
    }

    /// Whether it takes either from there.
    pub fn receives(&self) -> bool {
        matches!(self.name(), "read" | "readv" | "recvfrom" | "recvmsg" | "recvmmsg" | "accept" | "accept4")
    }

    /// The socket on which it starts to listen.
    pub fn listening_socket(&self) -> Option<u32> {
        (self.name() == "listen").then_some(self.arguments[0] as u32)
    }

    /// The socket that it binds, and the address if that is an Internet one with a port. An IPv6 socket is taken to
    /// accept IPv4 too.
    pub fn binding(&self, guest: Vmi, caller: &Process) -> Option<(u32, Option<SocketAddrV4>)> {
        const AF_INET: u8 = 2;
        const AF_INET6: u8 = 10;
        let address = || {
            let [family, _, high, low, host @ ..]: [u8; 8] =
                guest.read(caller, self.arguments[1], 8).try_into().ok()?;
            let host = match family {
                AF_INET => host.into(),
                AF_INET6 => Ipv4Addr::UNSPECIFIED,
                _ => return None,
            };
            Some(SocketAddrV4::new(host, u16::from_be_bytes([high, low]))).filter(|address| address.port() != 0)
        };
        (self.name() == "bind").then(|| (self.arguments[0] as u32, address()))
    }

    /// The option of a `prctl`, and the argument after it.
    pub fn process_control(&self) -> Option<(u32, u64)> {
        (self.name() == "prctl").then_some((self.arguments[0] as u32, self.arguments[1]))
    }

    /// The path that it looks up, if that is absolute or starts from the working folder.
    pub fn path(&self, guest: Vmi, caller: &Process) -> Option<String> {
        let (address, from_working_folder) = self.path_argument()?;
        let path = guest.c_string(caller, address, PATH_MAX);
        (path.first().is_some_and(|&first| from_working_folder || first == b'/'))
            .then(|| String::from_utf8_lossy(&path).into())
    }

    /// The address of the path that it looks up, and whether a relative one starts from the working folder.
    pub fn path_argument(&self) -> Option<(u64, bool)> {
        Some(match self.name() {
            "open" | "creat" | "stat" | "lstat" | "access" | "execve" | "chdir" | "mkdir" => (self.arguments[0], true),
            "openat" | "openat2" | "newfstatat" | "faccessat" | "faccessat2" | "statx" | "mkdirat" => {
                (self.arguments[1], self.arguments[0] as i32 == AT_FDCWD)
            }
            _ => return None,
        })
    }

    /// Whether it makes the file or the folder at its [`path`](Self::path), if that is missing.
    pub fn creates(&self, guest: Vmi, caller: &Process) -> bool {
        const O_CREAT: u64 = 0o100;
        let flags = match self.name() {
            "creat" | "mkdir" | "mkdirat" => O_CREAT,
            "open" => self.arguments[1],
            "openat" => self.arguments[2],
            "openat2" => guest.words(caller, self.arguments[2], 1, 8).pop().unwrap_or(0),
            _ => 0,
        };
        flags & O_CREAT != 0
    }

    /// The address and the bytes of the name that it may give to a file or a process.
    pub fn new_name(&self, guest: Vmi, caller: &Process) -> Option<(u64, Vec<u8>)> {
        let index = match self.name() {
            "open" | "creat" | "execve" | "mkdir" | "mknod" | "memfd_create" => 0,
            "openat" | "openat2" | "execveat" | "mkdirat" | "mknodat" | "rename" | "link" | "symlink" | "prctl" => 1,
            "symlinkat" => 2,
            "renameat" | "renameat2" | "linkat" => 3,
            _ => return None,
        };
        Some((self.arguments[index], guest.c_string(caller, self.arguments[index], PATH_MAX)))
    }

    /// The descriptor that it writes to, and the parts of the caller's memory that it offers, in order.
    pub fn written(&self, guest: Vmi, caller: &Process) -> Option<(u32, Vec<Range<u64>>)> {
        let [descriptor, address, count, ..] = self.arguments;
        let words = |address, count| guest.words(caller, address, count, self.word_bytes());
        let vectors = |address, count: u64| words(address, 2 * count.min(UIO_MAXIOV) as usize);
        let message = |address| match words(address, MESSAGE_WORDS)[..] {
            [_, _, address, count, ..] => vectors(address, count),
            _ => Vec::new(),
        };
        let stride = MULTIPLE_MESSAGE_WORDS * self.word_bytes() as u64;
        let pairs = match self.name() {
            "write" | "pwrite64" | "sendto" => vec![address, count],
            "writev" | "pwritev" | "pwritev2" | "vmsplice" => vectors(address, count),
            "sendmsg" => message(address),
            "sendmmsg" => {
                (0..count.min(UIO_MAXIOV)).flat_map(|it| message(address.wrapping_add(it * stride))).collect()
            }
            _ => return None,
        };
        let parts = pairs.as_chunks().0.iter().map(|&[start, length]| start..start.saturating_add(length));
        Some((descriptor as u32, parts.collect()))
    }

    /// Those of the [`written`](Self::written) parts that it took, now that it has returned `result` to its caller.
    pub fn delivered(&self, guest: Vmi, result: u64) -> Vec<Range<u64>> {
        let offered = guest.current().and_then(|thread| self.written(guest, &thread.process));
        // That one counts messages.
        let mut left = if self.name() == "sendmmsg" { guest.kernel_memory().ram().len() as u64 } else { result };
        let taken = |part: Range<u64>| {
            let length = left.min(part.end - part.start);
            left -= length;
            part.start..part.start + length
        };
        offered.into_iter().flat_map(|(_, parts)| parts).map(taken).collect()
    }

    /// What it writes to standard output or standard error, as it is made. A longer write may be taken in parts.
    pub fn printed(&self, guest: Vmi, caller: &Process) -> Option<Vec<u8>> {
        const MAX_BYTES: u64 = 1 << 20;
        let is_printing = self.is_on_standard_output() && matches!(self.name(), "write" | "writev");
        let (mut text, (_, parts)) = (Vec::new(), self.written(guest, caller).filter(|_| is_printing)?);
        for part in parts {
            let length = (part.end - part.start).min(MAX_BYTES - text.len() as u64);
            text.extend(guest.read(caller, part.start, length as usize));
        }
        Some(text)
    }

    /// Whether its first argument is the descriptor of standard output or standard error.
    pub fn is_on_standard_output(&self) -> bool {
        matches!(self.arguments[0], 1 | 2)
    }
}

impl Vmi<'_> {
    /// The string at `address` in a process, without its final zero.
    pub fn c_string(&self, process: &Process, address: u64, limit: usize) -> Vec<u8> {
        self.read(process, address, limit).into_iter().take_while(|&byte| byte != 0).collect()
    }

    /// Up to `count` numbers of `word_bytes` each.
    pub fn words(&self, process: &Process, address: u64, count: usize, word_bytes: usize) -> Vec<u64> {
        self.read(process, address, count * word_bytes).chunks_exact(word_bytes).map(little_endian).collect()
    }
}
