//! What the system calls of a program mean to an audit.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;

use sysemu_core::{Memory, PAGE_BYTES, Registers, VirtAddr};
use sysemu_linux::{AddressSpace, Process, Vmi};
use sysemu_x86::registers::{R10, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};

/// `prctl(MARK_OPTION, "name")` sets a mark. Linux has no such option, and answers `EINVAL`.
const MARK_OPTION: u32 = u32::from_be_bytes(*b"SYMU");
const MAX_MARK_BYTES: usize = 64;
/// Only so much of one write is looked at.
const MAX_WRITE_BYTES: u64 = 1 << 20;
const MAX_VECTORS: u64 = 1024;

const WRITE: u64 = 1;
const OPEN: u64 = 2;
const MMAP: u64 = 9;
const MPROTECT: u64 = 10;
const WRITEV: u64 = 20;
const BIND: u64 = 49;
const LISTEN: u64 = 50;
const EXECVE: u64 = 59;
const PRCTL: u64 = 157;
const OPENAT: u64 = 257;
const EXECVEAT: u64 = 322;
/// `close`, `munmap`, `brk`, `mremap`, `madvise`, `shmctl`, `dup2`, `shmdt`, `truncate`, `ftruncate`, `rename`,
/// `creat`, `unlink`, `unlinkat`, `renameat`, `fallocate`, `dup3`, `renameat2` and `close_range`.
const FREEING: [u64; 19] = [3, 11, 12, 25, 28, 31, 33, 67, 76, 77, 82, 85, 87, 263, 264, 285, 292, 316, 436];
/// `open`, `stat`, `lstat`, `access`, `execve` and `chdir`.
const PATH_FIRST: [u64; 6] = [OPEN, 4, 6, 21, EXECVE, 80];
/// `openat`, `newfstatat`, `faccessat`, `statx` and `faccessat2`.
const PATH_SECOND: [u64; 5] = [OPENAT, 262, 269, 332, 439];
/// The calls that can give a file, a process or a mark its name: the number, the 32-bit number, and which argument
/// the name is.
const NAMING: [(u64, u64, usize); 15] = [
    (OPEN, 5, 0),
    (EXECVE, 11, 0),
    (82, 38, 1), // rename
    (83, 39, 0), // mkdir
    (85, 8, 0),  // creat
    (86, 9, 1),  // link
    (PRCTL, 172, 1),
    (OPENAT, 295, 1),
    (258, 296, 1), // mkdirat
    (264, 302, 3), // renameat
    (265, 303, 3), // linkat
    (316, 353, 3), // renameat2
    (319, 356, 0), // memfd_create
    (EXECVEAT, 358, 1),
    (437, 437, 1), // openat2
];
/// The 32-bit numbers of `write`, `execve`, `writev`, `prctl`, `mmap2`, `openat`, `bind` and `listen`, with ours.
const FROM_32_BIT: [(u64, u64); 8] =
    [(4, WRITE), (11, EXECVE), (146, WRITEV), (172, PRCTL), (192, MMAP), (295, OPENAT), (361, BIND), (363, LISTEN)];
/// A 32-bit call that takes the number of a socket function, and the address of that function's arguments.
const SOCKETCALL: u64 = 102;
const FROM_SOCKETCALL: [(u64, u64); 2] = [(2, BIND), (4, LISTEN)];

const AT_FDCWD: i32 = -100;
const PATH_MAX: usize = 4096;
const PROT_EXEC: u64 = 0x4;
const MAP_FIXED: u64 = 0x10;
const O_TRUNC: u64 = 0o1000;

/// A system call as it is made.
pub struct SystemCall {
    /// As on x86-64. It is unknown for most 32-bit calls, which are then taken to free memory and to map code.
    number: Option<u64>,
    arguments: [u64; 4],
    pointer_bytes: usize,
    /// The address of the name that it may give to something.
    name: Option<u64>,
}

impl SystemCall {
    /// Reads the call that the instruction at `pc` has just made.
    pub fn read(registers: &Registers, pc: u64, guest: Vmi, caller: &Process) -> Self {
        // Only `syscall` puts its return address in RCX, and a 32-bit program has everything below 4 GiB.
        let is_syscall = registers.get(RCX) == pc.wrapping_add(2);
        if is_syscall && (registers.get(RSP) | pc) >> 32 != 0 {
            let [number, arguments @ ..] = [RAX, RDI, RSI, RDX, R10].map(|it| registers.get(it));
            let name = NAMING.iter().find(|row| row.0 == number).map(|row| arguments[row.2]);
            return Self { number: Some(number), arguments, pointer_bytes: 8, name };
        }
        let [number, arguments @ ..] =
            [RAX, RBX, if is_syscall { RBP } else { RCX }, RDX, RSI].map(|it| registers.get(it) & 0xffff_ffff);
        let translate = |table: &[(u64, u64)], number| table.iter().find(|row| row.0 == number).map(|row| row.1);
        let name = NAMING.iter().find(|row| row.1 == number).map(|row| arguments[row.2]);
        let mut call = Self { number: translate(&FROM_32_BIT, number), arguments, pointer_bytes: 4, name };
        if number == SOCKETCALL {
            let inner = call.words(guest, caller, arguments[1], 2);
            call.number = translate(&FROM_SOCKETCALL, arguments[0]);
            call.arguments[..inner.len()].copy_from_slice(&inner);
        }
        call
    }

    /// Up to `count` numbers of the size of the caller's pointers.
    fn words(&self, guest: Vmi, caller: &Process, address: u64, count: usize) -> Vec<u64> {
        let bytes = guest.read(caller, address, count * self.pointer_bytes);
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        bytes.chunks_exact(self.pointer_bytes).map(number).collect()
    }

    /// Whether pages of a process or of a file can be free afterwards.
    pub fn may_free(&self) -> bool {
        match self.number {
            Some(MMAP) => self.arguments[3] & MAP_FIXED != 0,
            Some(OPEN) => self.arguments[1] & O_TRUNC != 0,
            Some(OPENAT) => self.arguments[2] & O_TRUNC != 0,
            None | Some(EXECVE | EXECVEAT) => true,
            Some(number) => FREEING.contains(&number),
        }
    }

    /// Whether the process can have new code afterwards.
    pub fn may_map_code(&self) -> bool {
        match self.number {
            Some(MMAP | MPROTECT) => self.arguments[2] & PROT_EXEC != 0,
            number => matches!(number, None | Some(EXECVE | EXECVEAT)),
        }
    }

    /// The socket that it gives an address.
    pub fn binds(&self) -> Option<u32> {
        (self.number == Some(BIND)).then_some(self.arguments[0] as u32)
    }

    /// That address, if it is an Internet address with a port. An IPv6 socket is taken to accept IPv4 too.
    pub fn bound_address(&self, memory: &AddressSpace) -> Option<SocketAddrV4> {
        const AF_INET: u8 = 2;
        const AF_INET6: u8 = 10;
        let [family, _, high, low, host @ ..] = memory.word(self.arguments[1])?.to_le_bytes();
        let host = match family {
            AF_INET => host.into(),
            AF_INET6 => Ipv4Addr::UNSPECIFIED,
            _ => return None,
        };
        Some(SocketAddrV4::new(host, u16::from_be_bytes([high, low]))).filter(|address| address.port() != 0)
    }

    /// The socket on which it starts to listen.
    pub fn listens(&self) -> Option<u32> {
        (self.number == Some(LISTEN)).then_some(self.arguments[0] as u32)
    }

    /// The path that it looks up, if that is absolute or starts from the working folder.
    pub fn path(&self, guest: Vmi, caller: &Process) -> Option<String> {
        let (address, from_working_folder) = match self.number? {
            number if PATH_FIRST.contains(&number) => (self.arguments[0], true),
            number if PATH_SECOND.contains(&number) => (self.arguments[1], self.arguments[0] as i32 == AT_FDCWD),
            _ => return None,
        };
        text(guest, caller, address, PATH_MAX).filter(|path| from_working_folder || path.starts_with('/'))
    }

    /// The name of the mark that it sets.
    pub fn mark(&self, guest: Vmi, caller: &Process) -> Option<String> {
        (self.number == Some(PRCTL) && self.arguments[0] as u32 == MARK_OPTION).then_some(())?;
        text(guest, caller, self.arguments[1], MAX_MARK_BYTES)
    }

    /// The tainted ones among the names that it gives. Each part of a path is a name.
    pub fn tainted_names(&self, guest: Vmi, caller: &Process, memory: &Memory) -> Vec<Vec<u8>> {
        let Some(mut address) = self.name else { return Vec::new() };
        let mut names = Vec::new();
        for name in c_string(guest, caller, address, PATH_MAX).split(|&byte| byte == b'/') {
            let end = address.saturating_add(name.len() as u64);
            names.extend(is_tainted(guest, caller, memory, address..end).then(|| name.into()));
            address = end.saturating_add(1);
        }
        names
    }

    /// The bytes that it writes to a descriptor.
    pub fn written(&self, guest: Vmi, caller: &Process) -> Vec<u8> {
        let read = |part: Range<u64>| guest.read(caller, part.start, (part.end - part.start) as usize);
        self.written_parts(guest, caller).into_iter().flat_map(read).collect()
    }

    /// Whether any of those is tainted.
    pub fn writes_taint(&self, guest: Vmi, caller: &Process, memory: &Memory) -> bool {
        self.written_parts(guest, caller).into_iter().any(|part| is_tainted(guest, caller, memory, part))
    }

    fn written_parts(&self, guest: Vmi, caller: &Process) -> Vec<Range<u64>> {
        let [_, address, count, _] = self.arguments;
        let vectors = match self.number {
            Some(WRITE) => vec![address, count],
            Some(WRITEV) => self.words(guest, caller, address, 2 * count.min(MAX_VECTORS) as usize),
            _ => Vec::new(),
        };
        let mut room = MAX_WRITE_BYTES;
        let part = |&[start, length]: &[u64; 2]| {
            let length = length.min(room);
            room -= length;
            start..start.saturating_add(length)
        };
        vectors.as_chunks().0.iter().map(part).collect()
    }
}

fn is_tainted(guest: Vmi, caller: &Process, memory: &Memory, addresses: Range<u64>) -> bool {
    let Some(space) = guest.address_space(caller) else { return false };
    (VirtAddr(addresses.start).page_start().0..addresses.end).step_by(PAGE_BYTES).any(|page| {
        let (start, end) = (page.max(addresses.start), page.saturating_add(PAGE_BYTES as u64).min(addresses.end));
        let tags = space.translate(VirtAddr(start)).and_then(|physical| memory.tags().get(physical.0 as usize..));
        tags.unwrap_or_default().iter().take((end - start) as usize).any(|&tag| tag != 0)
    })
}

fn c_string(guest: Vmi, caller: &Process, address: u64, limit: usize) -> Vec<u8> {
    guest.read(caller, address, limit).into_iter().take_while(|&byte| byte != 0).collect()
}

/// The C string at `address`, unless it is empty.
fn text(guest: Vmi, caller: &Process, address: u64, limit: usize) -> Option<String> {
    let bytes = c_string(guest, caller, address, limit);
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into())
}
