//! A direct-mapped cache, to put before a hash map that is asked at every entry of a log.

const SLOT_BITS: u32 = 16;

/// It takes no memory until it is used.
pub(crate) struct Recent<K, V>(Vec<Option<(K, V)>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// A `number` picks a key's slot.
impl<K: Copy + PartialEq, V: Copy> Recent<K, V> {
    #[inline(always)]
    pub fn get(&self, number: u64, key: K) -> Option<V> {
        match self.0.get(slot(number)) {
            Some(&Some((known, value))) if known == key => Some(value),
            _ => None,
        }
    }

    pub fn put(&mut self, number: u64, key: K, value: V) {
        self.0.resize(1 << SLOT_BITS, None);
        self.0[slot(number)] = Some((key, value));
    }

    pub fn remove(&mut self, number: u64) {
        self.0.get_mut(slot(number)).into_iter().for_each(|slot| *slot = None);
    }
}

#[inline(always)]
fn slot(number: u64) -> usize {
    (number ^ number >> SLOT_BITS) as usize & ((1 << SLOT_BITS) - 1)
}
