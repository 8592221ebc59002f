//! The plain search of RAM that checks the tags: a copy without one means that taint lost track of the secret.

use std::collections::HashSet;

use memchr::memmem;
use sysemu_core::{Memory, PhysAddr};

/// How many bytes beside an occurrence tell where it comes from.
const CONTEXT_BYTES: usize = 8;

/// The surroundings of the secret's occurrences from before it was delivered.
///
/// A common word is in the kernel and in libraries already, and the guest copies those pages about.
#[derive(Default)]
pub struct Preexisting {
    before: HashSet<Vec<u8>>,
    after: HashSet<Vec<u8>>,
}

impl Preexisting {
    /// Takes every occurrence of `secret` in `bytes` as preexisting.
    pub fn learn(&mut self, bytes: &[u8], secret: &[u8]) {
        for at in memmem::find_iter(bytes, secret) {
            let (before, after) = context(bytes, at, secret.len());
            // Zeros stand beside most things, so they tell nothing unless there is nothing else.
            let [blank_before, blank_after] = [before, after].map(|side| side.iter().all(|&byte| byte == 0));
            self.before.extend((!blank_before || blank_after).then(|| before.into()));
            self.after.extend((!blank_after).then(|| after.into()));
        }
    }

    /// The occurrences of `secret` that are neither preexisting nor, for the most part, tagged.
    pub fn untagged_copies(&self, memory: &Memory, secret: &[u8]) -> Vec<PhysAddr> {
        let is_untracked = |&at: &usize| {
            let (before, after) = context(memory.bytes(), at, secret.len());
            let tagged = memory.tags()[at..][..secret.len()].iter().filter(|&&tag| tag != 0).count();
            2 * tagged < secret.len() && !self.before.contains(before) && !self.after.contains(after)
        };
        memmem::find_iter(memory.bytes(), secret).filter(is_untracked).map(|at| PhysAddr(at as u64)).collect()
    }
}

fn context(bytes: &[u8], at: usize, length: usize) -> (&[u8], &[u8]) {
    (&bytes[at.saturating_sub(CONTEXT_BYTES)..at], &bytes[at + length..bytes.len().min(at + length + CONTEXT_BYTES)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_copies_without_tags_are_reported() {
        let (mut memory, mut preexisting) = (Memory::new(4096).unwrap(), Preexisting::default());
        memory.write(PhysAddr(100), b"password: ").unwrap();
        preexisting.learn(memory.bytes(), b"password");

        memory.write(PhysAddr(200), b"password: ").unwrap();
        memory.write_tagged(PhysAddr(300), b"password", &[1; 8]).unwrap();
        memory.write(PhysAddr(400), b"password").unwrap();
        assert_eq!(preexisting.untagged_copies(&memory, b"password"), [PhysAddr(400)]);
    }
}
