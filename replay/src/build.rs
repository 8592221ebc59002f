//! Telling one build of sysemu from another.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use sysemu_checkpoints::Digest;

/// Names the running build, for caches of what any change to the code may change. It comes from the linker's hash of
/// the file that holds this code, which is the module and not the interpreter under Python. If the linker gave none,
/// it is random, so that nothing is shared with another process.
pub fn build_identity() -> Digest {
    static IDENTITY: LazyLock<Digest> =
        LazyLock::new(|| buildid::build_id().map_or_else(|| Digest(RandomState::new().hash_one(())), Digest::of));
    *IDENTITY
}
