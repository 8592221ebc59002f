//! Device buffers. Every byte in one has a tag, and a byte that leaves is gone with its tag.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// A byte and its tag. Only the value is serialised: tags are saved apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaggedByte {
    pub value: u8,
    #[serde(skip)]
    pub tag: u8,
}

impl TaggedByte {
    pub fn clean(value: u8) -> Self {
        TaggedByte { value, tag: 0 }
    }
}

/// Pairs each value with its tag.
pub(crate) fn tagged(values: &[u8], tags: impl IntoIterator<Item = u8>) -> Vec<TaggedByte> {
    values.iter().zip(tags).map(|(&value, tag)| TaggedByte { value, tag }).collect()
}

/// The tags without their bytes.
pub(crate) fn tags(bytes: &[TaggedByte]) -> Vec<u8> {
    bytes.iter().map(|byte| byte.tag).collect()
}

/// The bytes without their tags.
pub(crate) fn values(bytes: &[TaggedByte]) -> Vec<u8> {
    bytes.iter().map(|byte| byte.value).collect()
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Fifo(VecDeque<TaggedByte>);

impl Fifo {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn front(&self) -> Option<TaggedByte> {
        self.0.front().copied()
    }

    pub fn pop(&mut self) -> Option<TaggedByte> {
        self.0.pop_front()
    }

    pub fn put_back(&mut self, byte: TaggedByte) {
        self.0.push_front(byte);
    }

    /// Removes up to `count` bytes from the front.
    pub fn take(&mut self, count: usize) -> impl Iterator<Item = TaggedByte> {
        self.0.drain(..count.min(self.0.len()))
    }

    /// Moves as many from the front into `values`, if they are there and have no tag. Returns whether it has.
    pub fn pop_clean(&mut self, values: &mut [u8]) -> bool {
        let is_clean = values.len() <= self.len() && self.0.range(..values.len()).fold(0, |all, it| all | it.tag) == 0;
        if is_clean {
            self.0.drain(..values.len()).zip(values).for_each(|(byte, value)| *value = byte.value);
        }
        is_clean
    }

    pub fn extend(&mut self, bytes: impl IntoIterator<Item = TaggedByte>) {
        self.0.extend(bytes);
    }

    pub fn iter(&self) -> impl Iterator<Item = TaggedByte> {
        self.0.iter().copied()
    }

    /// Gives each byte the next of `tags`, or none once they run out.
    pub fn set_tags(&mut self, tags: &mut impl Iterator<Item = u8>) {
        self.0.iter_mut().for_each(|byte| byte.tag = tags.next().unwrap_or(0));
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::TaggedByte;

    pub const SECRET: u8 = 0x04;

    pub fn secret(bytes: &[u8]) -> Vec<TaggedByte> {
        super::tagged(bytes, std::iter::repeat(SECRET))
    }
}
