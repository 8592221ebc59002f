//! Whose code a frame of a call stack is.

use sysemu_guest::Frame;

/// Parts of the paths of the system's headers, and of Rust's library and dependencies.
const FOREIGN_SOURCES: [&str; 5] = ["/usr/include/", "/usr/lib/", "/rustc/", "/.cargo/", "/rustlib/"];

/// Whether the frame is in the kernel, the C or C++ library, or the loader.
pub fn is_system(frame: &Frame) -> bool {
    let module = frame.module.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let prefixes = ["kernel:", "libc.so", "libc-", "libstdc++.so", "ld-", "[vdso"];
    module == "kernel" || prefixes.iter().any(|prefix| module.starts_with(prefix))
}

/// Whether the frame is in a source file that the program's author wrote.
pub fn is_own_source(frame: &Frame) -> bool {
    let is_foreign = |file: &str| FOREIGN_SOURCES.iter().any(|part| file.contains(part));
    !is_system(frame) && frame.file.as_deref().is_some_and(|file| !is_foreign(file))
}

/// The frame to blame: the innermost in the program's own source, or else outside the system's libraries.
pub fn culprit(stack: &[Frame]) -> Option<&Frame> {
    stack.iter().find(|frame| is_own_source(frame)).or_else(|| stack.iter().find(|frame| !is_system(frame)))
}
