//! Whose code a frame of a call stack is.

use sysemu_guest::{Frame, interpreter_version};
use sysemu_symbols::is_library_code;

/// The stems of the libraries that come with the C library and the compiler.
const SYSTEM_LIBRARIES: [&str; 14] = [
    "libc",
    "libm",
    "libmvec",
    "libpthread",
    "libdl",
    "librt",
    "libresolv",
    "libutil",
    "libcrypt",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libc++abi",
    "ld",
];

/// Whether the frame is in the kernel, the C or C++ library, the loader, or Python's interpreter.
pub fn is_system(frame: &Frame) -> bool {
    let module = frame.module.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let stem = module.split(['.', '-']).next().filter(|_| is_in_library(frame));
    module == "kernel"
        || ["kernel:", "[vdso", "libnss_"].iter().any(|prefix| module.starts_with(prefix))
        || stem.is_some_and(|stem| SYSTEM_LIBRARIES.contains(&stem))
        || interpreter_version(module).is_some()
}

/// Whether the frame is in a shared library.
pub fn is_in_library(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(|module| module.ends_with(".so") || module.contains(".so."))
}

/// Whether the frame is in a source file that the program's author wrote.
pub fn is_own_source(frame: &Frame) -> bool {
    // Distributions build their libraries with relative paths, and Python's extensions lie in its `Modules`.
    let is_packaged = |file: &str| {
        is_in_library(frame) && (!file.starts_with('/') || file.contains("/Modules/") || file.contains("/glibc-"))
    };
    let is_own = |file: &str| !is_packaged(file) && !is_library_code(&frame.function, Some(file));
    !is_system(frame) && frame.file.as_deref().is_some_and(is_own)
}

/// The frame to blame: the innermost in the program's own source, or else the innermost that may be the program's.
pub fn culprit(stack: &[Frame]) -> Option<&Frame> {
    let may_be_own = |it: &&Frame| !is_system(it) && it.file.is_none() && !is_library_code(&it.function, None);
    stack.iter().find(|frame| is_own_source(frame)).or_else(|| stack.iter().find(may_be_own))
}
