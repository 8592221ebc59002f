//! The usual causes of leaks, and their remedies.

use sysemu_flows::{Finding, Form, Space};
use sysemu_guest::{OwnerKind, Region};

use super::model::Advice;

struct Pattern {
    applies: fn(&Finding) -> bool,
    advice: Advice,
}

/// The first that applies wins, so the specific ones come first.
const PATTERNS: &[Pattern] = &[
    Pattern {
        applies: |it| it.space == Space::Register,
        advice: Advice {
            pattern: "register",
            cause: "A register still holds it, and a signal or a core dump would write that to memory.",
            remedy: "Build with -fzero-call-used-regs=all, and clear the vector registers after handling the secret.",
        },
    },
    Pattern {
        applies: |it| it.owner.kind == OwnerKind::File,
        advice: Advice {
            pattern: "file",
            cause: "The program wrote it to a file.",
            remedy: "Keep the secret out of logs and temporary files, or encrypt it first.",
        },
    },
    Pattern {
        applies: |it| it.owner.kind == OwnerKind::Free && it.owner.path.is_some() && it.owner.region.is_none(),
        advice: Advice {
            pattern: "deleted-file",
            cause: "It was in a file that was deleted or truncated, and neither erases anything.",
            remedy: "Keep the secret out of files, or overwrite them before they go.",
        },
    },
    Pattern {
        applies: |it| it.owner.kind == OwnerKind::Free && it.owner.region.is_some(),
        advice: Advice {
            pattern: "released-page",
            cause: "Its page went back to the kernel unwiped, through munmap, free, exec or the exit of a child.",
            remedy: "Wipe memory before releasing it. MADV_WIPEONFORK keeps a secret's pages from children.",
        },
    },
    Pattern {
        applies: |it| it.owner.kind != OwnerKind::Process,
        advice: Advice {
            pattern: "system-buffer",
            cause: "It passed through a buffer that the kernel or a device does not wipe.",
            remedy: "Turn echo off, and do not print the secret. Booting with init_on_free=1 wipes freed kernel memory.",
        },
    },
    Pattern {
        applies: |it| on(it, Region::Stack) && written_by_loader(it),
        advice: Advice {
            pattern: "lazy-binding",
            cause: "The loader saved the registers on the stack while it bound a function on its first call.",
            remedy: "Link with -Wl,-z,now.",
        },
    },
    Pattern {
        applies: |it| on(it, Region::Stack) && written_in(it, &["copy_strings"]),
        advice: Advice {
            pattern: "environment",
            cause: "The kernel puts arguments and the environment on the stack, where unsetenv does not erase them.",
            remedy: "Overwrite the string that getenv returns, or pass the secret through a pipe.",
        },
    },
    Pattern {
        applies: |it| on(it, Region::Stack) && written_in(it, &["arch_do_signal", "copy_fpstate_to_sigframe"]),
        advice: Advice {
            pattern: "signal-frame",
            cause: "A signal arrived while registers held it, and the kernel saved them on the stack.",
            remedy: "Block signals while handling the secret, or wipe the stack afterwards.",
        },
    },
    Pattern {
        applies: |it| on(it, Region::Heap) && written_in(it, &["asprintf", "vasprintf"]),
        advice: Advice {
            pattern: "formatted-string",
            cause: "asprintf builds its string in heap blocks that it frees unwiped.",
            remedy: "Use snprintf with a buffer of your own, and wipe that.",
        },
    },
    Pattern {
        applies: |it| {
            on(it, Region::Heap) && written_in(it, &["file_underflow", "file_xsputn", "file_overflow", "__stdio_"])
        },
        advice: Advice {
            pattern: "stdio-buffer",
            cause: "It passed through a stdio stream, whose buffer is never wiped.",
            remedy: "Call setvbuf(stream, NULL, _IONBF, 0) before the first use, or use read and write.",
        },
    },
    Pattern {
        applies: |it| on(it, Region::Heap) && written_in(it, &["fill_buf", "BufWriter", "basic_filebuf"]),
        advice: Advice {
            pattern: "buffered-io",
            cause: "It passed through a buffered reader or writer, such as Rust's stdin() or a C++ fstream, whose buffer is never wiped.",
            remedy: "Read without a buffer (a plain File, or read) into memory that is wiped.",
        },
    },
    Pattern {
        applies: |it| it.form == Form::Strided,
        advice: Advice {
            pattern: "widened-copy",
            cause: "A copy with wider characters, such as UTF-16, was not wiped.",
            remedy: "Wipe each converted copy as well as the original.",
        },
    },
    Pattern {
        applies: |it| it.form == Form::Derived,
        advice: Advice {
            pattern: "derived-value",
            cause: "It was computed from the secret: an encoding, a key schedule, or the state of a hash.",
            remedy: "Wipe it. If it is the safe result of a hash or a cipher, name that function in --declassify.",
        },
    },
    Pattern {
        applies: |it| {
            on(it, Region::Stack)
                && it.written_by.iter().any(|frame| frame.file.as_ref().is_some_and(|file| file.ends_with(".rs")))
        },
        advice: Advice {
            pattern: "moved-value",
            cause: "A value on the stack was moved or dropped. A move copies the bytes, and Drop wipes only the last place.",
            remedy: "Allocate the secret's buffer on the heap first, fill it there, and wipe it with the zeroize crate.",
        },
    },
    Pattern {
        applies: |it| on(it, Region::Stack),
        advice: Advice {
            pattern: "stack-buffer",
            cause: "A local buffer was not wiped, or the optimiser dropped a memset that nothing reads afterwards.",
            remedy: "Wipe it with explicit_bzero or memset_explicit before the function returns.",
        },
    },
    Pattern {
        applies: |it| {
            on(it, Region::Heap) && written_in(it, &["basic_string", "std::vector", "alloc::vec", "alloc::string"])
        },
        advice: Advice {
            pattern: "container",
            cause: "A string or a vector erases nothing when it grows, is cleared or is destroyed.",
            remedy: "Reserve its full size first, avoid copies, and wipe it with explicit_bzero or the zeroize crate.",
        },
    },
    Pattern {
        applies: |it| on(it, Region::Heap),
        advice: Advice {
            pattern: "heap-block",
            cause: "A heap block was not wiped. free erases nothing, and realloc leaves the old block behind.",
            remedy: "Wipe it with explicit_bzero before free. To grow it: allocate, copy, wipe, free.",
        },
    },
    Pattern {
        applies: |it| on(it, Region::Data),
        advice: Advice {
            pattern: "global-variable",
            cause: "A global or static variable still holds it.",
            remedy: "Wipe it with explicit_bzero as soon as it has been used.",
        },
    },
    Pattern {
        applies: |it| on(it, Region::Anonymous),
        advice: Advice {
            pattern: "mapped-memory",
            cause: "A mapping, a thread-local variable or a runtime's own heap still holds it.",
            remedy: "Wipe it with explicit_bzero once it has been used.",
        },
    },
];

/// The likely cause and remedy, where the pattern is known.
pub fn advice_for(finding: &Finding) -> Option<Advice> {
    PATTERNS.iter().find(|pattern| (pattern.applies)(finding)).map(|pattern| pattern.advice)
}

fn on(finding: &Finding, region: Region) -> bool {
    finding.owner.region == Some(region)
}

fn written_in(finding: &Finding, names: &[&str]) -> bool {
    finding.written_by.iter().any(|frame| names.iter().any(|name| frame.function.contains(name)))
}

/// The loader is usually stripped, so its functions have no names.
fn written_by_loader(finding: &Finding) -> bool {
    finding
        .written_by
        .first()
        .and_then(|frame| frame.module.as_deref())
        .is_some_and(|module| module.contains("ld-linux"))
}
