//! Finds locks that are taken in orders which can deadlock.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::detector::{Access, Held};

pub(super) struct LockOrders<T> {
    /// By the lock that was held and the one that was then waited for: the first time that happened.
    edges: BTreeMap<(u64, u64), Access<T>>,
    locks: BTreeSet<u64>,
}

impl<T: Clone> LockOrders<T> {
    pub fn new() -> Self {
        Self { edges: BTreeMap::new(), locks: BTreeSet::new() }
    }

    /// Notes a wait for `wanted`. If that closes a circle, returns the wait that began the circle while holding it.
    pub fn add(&mut self, wanted: Held, wait: &Access<T>) -> Option<Access<T>> {
        let mut earlier = None;
        let is_recursive = wait.locks.iter().any(|lock| lock.address == wanted.address);
        for held in wait.locks.iter().filter(|held| !(is_recursive || held.shared && wanted.shared)) {
            if !self.edges.contains_key(&(held.address, wanted.address)) {
                earlier = earlier.or_else(|| self.first_on_way(wanted.address, held.address, wait).cloned());
                self.edges.insert((held.address, wanted.address), wait.clone());
                self.locks.extend([held.address, wanted.address]);
            }
        }
        earlier
    }

    /// Forgets the locks in memory that begins a new life.
    pub fn forget(&mut self, range: Range<u64>) {
        if !range.is_empty() && self.locks.extract_if(range.clone(), |_| true).count() > 0 {
            self.edges.retain(|(held, wanted), _| !range.contains(held) && !range.contains(wanted));
        }
    }

    /// Two waits that are made under one common lock cannot be under way together.
    fn first_on_way(&self, from: u64, to: u64, closing: &Access<T>) -> Option<&Access<T>> {
        let is_excluded = |wait: &Access<T>| wait.locks.iter().any(|lock| !lock.shared && closing.locks.contains(lock));
        let (mut open, mut seen) = (vec![(from, None)], BTreeSet::from([from]));
        while let Some((lock, first)) = open.pop() {
            for (&(_, next), wait) in self.edges.range((lock, 0)..=(lock, u64::MAX)).filter(|(_, it)| !is_excluded(it))
            {
                if next == to {
                    return first.or(Some(wait));
                }
                open.extend(seen.insert(next).then_some((next, first.or(Some(wait)))));
            }
        }
        None
    }
}
