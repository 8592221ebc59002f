//! The patterns of copies in the memory of a process.

use sysemu_flows::Form;
use sysemu_guest::Frame;
use sysemu_guest::Region::{Anonymous, Data, Heap, Stack};

use super::Pattern;
use super::language::Language::{Cpp, Go, Python, Rust};
use crate::report::frames::is_in_library;

pub const PATTERNS: &[Pattern] = &[
    Pattern {
        name: "lazy-binding",
        applies: |it| it.is_on(Stack) && it.finding.written_by.first().is_some_and(is_in_loader),
        cause: "The loader saved the registers on the stack while it bound a function on its first call.",
        remedy: |it| match it.finding.written_by.iter().find(|frame| !is_in_loader(frame)) {
            Some(caller) if is_in_library(caller) => {
                "The calling library binds lazily, however the program is linked. Set LD_BIND_NOW=1, or relink that library."
            }
            _ if it.language.is_managed() => "Set LD_BIND_NOW=1 in the program's environment.",
            _ if it.language == Rust => "Build with -C relro-level=full.",
            _ => "Link with -Wl,-z,now.",
        },
    },
    Pattern {
        name: "argument",
        applies: |it| it.is_on(Stack) && it.has_detail("the program's arguments"),
        cause: "The kernel puts arguments on the stack, where every user can read them through /proc.",
        remedy: |_| "Pass the secret through a pipe or a file. Overwriting the argument only shortens the exposure.",
    },
    Pattern {
        name: "environment",
        applies: |it| it.is_on(Stack) && it.has_detail("the environment"),
        cause: "The kernel puts the environment on the stack, where removing a variable does not erase it.",
        remedy: |it| match it.language.is_managed() {
            true => "Pass the secret through a pipe or a file.",
            false => "Pass the secret through a pipe or a file, or overwrite the string that C's getenv returns.",
        },
    },
    Pattern {
        name: "signal-frame",
        applies: |it| it.is_on(Stack) && sysemu_guest::delivers_signal(&it.finding.written_by),
        cause: "A signal arrived while registers held it, and the kernel saved them on the stack.",
        remedy: |_| "Block signals while handling the secret, or wipe the stack afterwards.",
    },
    Pattern {
        name: "managed-value",
        applies: |it| it.language.is_managed(),
        cause: "The language's runtime copies strings and buffers freely, and erases none of them.",
        remedy: |it| match it.language {
            Go if it.is_written_in(&["bufio."]) => {
                "Read into a []byte of your own, without bufio, and call clear on it, followed by runtime.KeepAlive."
            }
            Python if it.finding.form == Form::Derived => {
                "Hand the bytearray itself to hashes and ciphers, and keep what they return in one too."
            }
            other => other.way_to_wipe(),
        },
    },
    Pattern {
        name: "formatted-string",
        applies: |it| it.is_on(Heap) && it.is_written_in(&["asprintf"]),
        cause: "asprintf builds its string in heap blocks that it frees unwiped.",
        remedy: |_| "Use snprintf with a buffer of your own, and wipe that.",
    },
    Pattern {
        name: "stdio-buffer",
        applies: |it| {
            it.is_on(Heap) && it.is_written_in(&["file_underflow", "file_xsputn", "file_overflow", "__stdio_"])
        },
        cause: "It passed through a stdio stream, whose buffer is never wiped.",
        remedy: |_| "Call setvbuf(stream, NULL, _IONBF, 0) before the first use, or use read and write.",
    },
    Pattern {
        name: "buffered-io",
        applies: |it| it.is_on(Heap) && it.is_written_in(&["fill_buf", "BufWriter", "basic_filebuf"]),
        cause: "It passed through a buffered reader or writer, whose buffer is never wiped.",
        remedy: |it| match it.language {
            Rust => "Read from a plain File, not from stdin() or a BufReader, into memory that is held in Zeroizing.",
            _ => "Call rdbuf()->pubsetbuf(nullptr, 0) before the stream is opened, or use read and write.",
        },
    },
    Pattern {
        name: "widened-copy",
        applies: |it| it.finding.form == Form::Strided,
        cause: "A copy with wider characters, such as UTF-16, was not wiped.",
        remedy: |_| "Wipe each converted copy as well as the original.",
    },
    Pattern {
        name: "derived-value",
        applies: |it| it.finding.form == Form::Derived,
        cause: "It was computed from the secret, as a derived key, a key schedule or the state of a hash is.",
        remedy: |it| it.language.way_to_wipe(),
    },
    Pattern {
        name: "moved-value",
        applies: |it| it.is_on(Stack) && it.language == Rust,
        cause: "A value on the stack was moved or dropped. A move copies the bytes, and Drop wipes only the last place.",
        remedy: |_| "Allocate the secret's buffer on the heap first, fill it there, and wipe it with the zeroize crate.",
    },
    Pattern {
        name: "stack-buffer",
        applies: |it| it.is_on(Stack),
        cause: "A local buffer was not wiped, or the optimiser dropped a memset that nothing reads afterwards.",
        remedy: |_| "Wipe it with explicit_bzero or memset_explicit before the function returns.",
    },
    Pattern {
        name: "container",
        applies: |it| {
            it.is_on(Heap) && it.is_written_in(&["basic_string", "std::vector", "alloc::vec", "alloc::string"])
        },
        cause: "A string or a vector erases nothing when it grows, is cleared or is destroyed.",
        remedy: |it| match it.language {
            Rust => {
                "Make it with_capacity of its full size, hold it in the zeroize crate's Zeroizing, and do not clone it."
            }
            _ => "Reserve its full size first, avoid copies, and wipe its data() with explicit_bzero.",
        },
    },
    Pattern {
        name: "heap-block",
        applies: |it| it.is_on(Heap),
        cause: "A heap block was not wiped. Freeing it erases nothing, and growing it leaves the old block behind.",
        remedy: |it| match it.language {
            Rust => "Hold it in the zeroize crate's Zeroizing, and give it its full size from the start.",
            Cpp => "Wipe it with explicit_bzero before delete or free, as a destructor or an allocator can.",
            _ => "Wipe it with explicit_bzero before free. To grow it: allocate, copy, wipe, free.",
        },
    },
    Pattern {
        name: "global-variable",
        applies: |it| it.is_on(Data),
        cause: "A global or static variable still holds it.",
        remedy: |it| it.language.way_to_wipe(),
    },
    Pattern {
        name: "mapped-memory",
        applies: |it| it.is_on(Anonymous),
        cause: "A mapping, a thread-local variable or an allocator's own heap still holds it.",
        remedy: |it| it.language.way_to_wipe(),
    },
];

/// The loader is usually stripped, so its functions have no names.
fn is_in_loader(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(|module| module.contains("ld-linux"))
}
