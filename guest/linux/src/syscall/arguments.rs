//! What the arguments of a system call mean.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;

use super::decode::SystemCall;
use crate::guest::Vmi;
use crate::process::Process;

const AT_FDCWD: i32 = -100;
const PATH_MAX: usize = 4096;
const PROT_EXEC: u64 = 0x4;
/// The kernel refuses more vectors, or messages, in one call.
const UIO_MAXIOV: u64 = 1024;
/// The sizes of `struct msghdr` and `struct mmsghdr`, in words.
const MESSAGE_WORDS: usize = 7;
const MULTIPLE_MESSAGE_WORDS: u64 = 8;

impl SystemCall {
    /// Whether its process can have new code afterwards, short of a new program.
    pub fn maps_code(&self) -> bool {
        matches!(self.name(), "mmap" | "mprotect" | "pkey_mprotect") && self.arguments[2] & PROT_EXEC != 0
    }

    /// The addresses that it unmaps.
    pub fn unmapped(&self) -> Option<Range<u64>> {
        let [start, length, ..] = self.arguments;
        (self.name() == "munmap").then(|| start..start.saturating_add(length))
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
        let (address, from_working_folder) = match self.name() {
            "open" | "creat" | "stat" | "lstat" | "access" | "execve" | "chdir" | "mkdir" => (self.arguments[0], true),
            "openat" | "openat2" | "newfstatat" | "faccessat" | "faccessat2" | "statx" | "mkdirat" => {
                (self.arguments[1], self.arguments[0] as i32 == AT_FDCWD)
            }
            _ => return None,
        };
        let path = guest.c_string(caller, address, PATH_MAX);
        (path.first().is_some_and(|&first| from_working_folder || first == b'/'))
            .then(|| String::from_utf8_lossy(&path).into())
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
}

impl Vmi<'_> {
    /// The string at `address` in a process, without its final zero.
    pub fn c_string(&self, process: &Process, address: u64, limit: usize) -> Vec<u8> {
        self.read(process, address, limit).into_iter().take_while(|&byte| byte != 0).collect()
    }

    /// Up to `count` numbers of `word_bytes` each.
    pub fn words(&self, process: &Process, address: u64, count: usize, word_bytes: usize) -> Vec<u64> {
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        self.read(process, address, count * word_bytes).chunks_exact(word_bytes).map(number).collect()
    }
}
