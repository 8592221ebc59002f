//! The motes that a program is compiled for.

use std::collections::VecDeque;

use crate::error::Error;

/// The table of hops between all of them must stay within the 32 KiB that avr-gcc allows an array.
const MAX_MOTES: usize = 160;

#[derive(Clone, Debug, Default)]
pub struct Mote {
    pub id: u16,
    /// In whole metres.
    pub position: [i32; 2],
    /// The indexes of the motes that it can exchange frames with.
    pub neighbors: Vec<usize>,
    /// By when it has been switched on.
    pub boot_milliseconds: u32,
}

/// Connected motes. Modules start on the first.
#[derive(Clone, Debug)]
pub struct Network {
    pub(crate) motes: Vec<Mote>,
    pub(crate) hops: Vec<Vec<u8>>,
}

impl Network {
    pub fn new(motes: Vec<Mote>) -> Result<Self, Error> {
        let refuse = |cause: String| Err(Error::Network(cause));
        if !(1..=MAX_MOTES).contains(&motes.len()) {
            return refuse(format!("Pleiades runs on 1 to {MAX_MOTES} motes, and the topology has {}", motes.len()));
        }
        if let Some(mote) = motes.iter().find(|mote| mote.id > i16::MAX as u16) {
            return refuse(format!("the ID {} does not fit an int; give the motes IDs up to 32767", mote.id));
        }
        let hops: Vec<_> = (0..motes.len()).map(|from| hops_from(&motes, from)).collect();
        if let Some(lost) = hops[0].iter().position(|&count| count == u8::MAX) {
            let (lost, first) = (motes[lost].id, motes[0].id);
            return refuse(format!("no path leads from mote {first} to mote {lost}; move it, or raise `range`"));
        }
        Ok(Self { motes, hops })
    }

    /// Motes 10 m apart in a line, with IDs from 0, each of which hears only the next on either side.
    pub fn chain(count: u16) -> Result<Self, Error> {
        let mote = |id: u16| Mote {
            id,
            position: [10 * i32::from(id), 0],
            neighbors: (0..count).filter(|other| other.abs_diff(id) == 1).map(usize::from).collect(),
            boot_milliseconds: 250,
        };
        Self::new((0..count).map(mote).collect())
    }

    /// The size of a bit for each mote.
    pub(crate) fn set_bytes(&self) -> usize {
        self.motes.len().div_ceil(8)
    }
}

fn hops_from(motes: &[Mote], from: usize) -> Vec<u8> {
    let mut hops = vec![u8::MAX; motes.len()];
    hops[from] = 0;
    let mut frontier = VecDeque::from([from]);
    while let Some(mote) = frontier.pop_front() {
        for &neighbor in &motes[mote].neighbors {
            if hops.get(neighbor) == Some(&u8::MAX) {
                hops[neighbor] = hops[mote] + 1;
                frontier.push_back(neighbor);
            }
        }
    }
    hops
}
