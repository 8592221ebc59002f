//! The patterns of copies that lie outside the memory of a process.

use sysemu_flows::Space;
use sysemu_guest::{KEYRING, OwnerKind};

use super::language::Language::{C, Cpp, Go, Python, Rust, Shell};
use super::{Case, Pattern};
use crate::channel::Channel;

pub const PATTERNS: &[Pattern] = &[
    Pattern {
        name: "register",
        applies: |it| it.finding.space == Space::Register,
        cause: "A register still holds it, and a signal or a core dump would write that to memory.",
        remedy: |it| match it.language {
            C | Cpp if !it.setup.zeroes_registers() => {
                "Build with -fzero-call-used-regs=all, and clear the vector registers after handling the secret."
            }
            C | Cpp | Rust => {
                "Clear the vector registers in assembly after handling the secret: libraries leave data there, and so does code that has not returned."
            }
            _ => "The language cannot clear registers. Handle the secret in a process that exits at once.",
        },
    },
    Pattern {
        name: "swap",
        applies: |it| is(it, OwnerKind::Swap) || it.has_detail("swap cache"),
        cause: "Its page was written to swap, where wiping the memory does not reach it.",
        remedy: |it| match it.language {
            C | Cpp => "Lock its memory with mlock before the secret arrives, or keep it in memfd_secret memory.",
            Rust => "Lock its memory with libc::mlock before the secret arrives, or keep it in memfd_secret memory.",
            Go => "Keep it in memory from syscall.Mmap, and lock that with syscall.Mlock before the secret arrives.",
            Python => "Call mlockall through ctypes before the secret arrives, or encrypt swap.",
            _ => "Encrypt swap, or run the program without any, as systemd's MemorySwapMax=0 does.",
        },
    },
    Pattern {
        name: "output",
        applies: |it| Channel::of(it.finding).is_some(),
        cause: "The program sent it out, in a form from which it can be recovered.",
        remedy: |it| match Channel::of(it.finding) {
            Some(Channel::Stdout) => {
                "Keep it out of the output. If printing it is the program's job, add --allow stdout."
            }
            Some(Channel::Stderr) => "Keep it out of messages, which end in logs. If it is meant, add --allow stderr.",
            Some(Channel::Syslog) => "Keep it out of log messages. If it is meant, add --allow syslog.",
            Some(Channel::Socket) => {
                "Encrypt it before it is sent. If the peer is meant to get it, add --allow socket."
            }
            _ => "Keep it off the terminal. If showing it is the program's job, add --allow terminal.",
        },
    },
    Pattern {
        name: "keyring",
        applies: |it| it.has_detail(KEYRING),
        cause: "It was put into the kernel's keyring, where it outlives the process.",
        remedy: |_| "Invalidate the key with keyctl once it has been used. If it is meant to stay, add --allow keyring.",
    },
    Pattern {
        name: "file",
        applies: |it| is(it, OwnerKind::File),
        cause: "The program wrote it to a file.",
        remedy: |_| "Keep the secret out of logs and temporary files, or encrypt it first.",
    },
    Pattern {
        name: "deleted-file",
        applies: |it| is(it, OwnerKind::Free) && it.finding.owner.path.is_some() && it.finding.owner.region.is_none(),
        cause: "It was in a file that was deleted or truncated, and neither erases anything.",
        remedy: |_| "Keep the secret out of files, or overwrite them before they go.",
    },
    Pattern {
        name: "disk",
        applies: |it| it.finding.space == Space::Disk,
        cause: "It was written to a disk, which keeps old blocks and a journal.",
        remedy: |_| "Encrypt the secret before it is written.",
    },
    Pattern {
        name: "released-page",
        applies: |it| is(it, OwnerKind::Free) && it.finding.owner.region.is_some(),
        cause: "Its page went back to the kernel unwiped, through munmap, free, exec or the exit of a child.",
        remedy: |it| match it.language {
            C | Cpp => "Wipe memory before releasing it. MADV_WIPEONFORK keeps a secret's pages from children.",
            Shell => "Keep it out of the shell's variables, which every command's process inherits.",
            other => other.way_to_wipe(),
        },
    },
    Pattern {
        name: "system-buffer",
        applies: |it| !is(it, OwnerKind::Process),
        cause: "It passed through a buffer that the kernel or a device does not wipe.",
        remedy: |it| {
            let is_freed = is(it, OwnerKind::Free) || it.finding.owner.state.is_dead;
            match is_freed && !it.setup.kernel_wipes_on_free {
                true => {
                    "Boot with init_on_free=1, which wipes freed kernel memory; --append init_on_free=1 tries that."
                }
                false => "Turn a terminal's echo off, and do not pass the secret through pipes or sockets.",
            }
        },
    },
];

fn is(case: &Case, kind: OwnerKind) -> bool {
    case.finding.owner.kind == kind
}
