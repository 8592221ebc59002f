//! Who hears whom, as motes move and links change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::air::Path;
use crate::config::NetworkConfig;

/// How a network has come to differ from its description. Motes are named by their indexes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    positions: BTreeMap<usize, [i32; 3]>,
    losses: BTreeMap<(usize, usize), u32>,
}

#[derive(Clone)]
pub struct Topology {
    config: NetworkConfig,
    /// Those of the description's links, by the motes' IDs.
    losses: BTreeMap<(u16, u16), u32>,
    changes: Changes,
    /// For each mote, those that can hear it, in order.
    pub paths: Vec<Vec<Path>>,
}

impl NetworkConfig {
    /// For each mote, the indexes of those that hear it at full power and that it hears.
    pub fn neighbors(&self) -> Vec<Vec<usize>> {
        let paths = Topology::new(self).paths;
        let hearers = |from: usize| paths[from].iter().filter(|path| !path.loses_all()).map(|path| path.to);
        (0..paths.len()).map(|from| hearers(from).filter(|&to| hearers(to).any(|it| it == from)).collect()).collect()
    }
}

impl Topology {
    pub fn new(config: &NetworkConfig) -> Self {
        let losses = config.links.iter().map(|link| ((link.from, link.to), link.loss_ppm)).collect();
        let mut topology = Self { config: config.clone(), losses, changes: Changes::default(), paths: Vec::new() };
        topology.find_all_paths();
        topology
    }

    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    pub fn restore(&mut self, changes: Changes) {
        if changes != self.changes {
            self.changes = changes;
            self.find_all_paths();
        }
    }

    pub fn move_mote(&mut self, mote: usize, position: [i32; 3]) {
        self.changes.positions.insert(mote, position);
        for other in 0..self.paths.len() {
            self.update(mote, other);
            self.update(other, mote);
        }
    }

    pub fn set_loss(&mut self, from: usize, to: usize, loss_ppm: u32) {
        self.changes.losses.insert((from, to), loss_ppm);
        self.update(from, to);
    }

    fn find_all_paths(&mut self) {
        let motes = 0..self.config.motes.len();
        self.paths = motes.clone().map(|from| motes.clone().filter_map(|to| self.path(from, to)).collect()).collect();
    }

    /// No change takes a path away.
    fn update(&mut self, from: usize, to: usize) {
        let Some(path) = self.path(from, to) else { return };
        match self.paths[from].binary_search_by_key(&to, |path| path.to) {
            Ok(place) => self.paths[from][place] = path,
            Err(place) => self.paths[from].insert(place, path),
        }
    }

    fn path(&self, from: usize, to: usize) -> Option<Path> {
        let moved = [from, to].map(|mote| self.changes.positions.get(&mote));
        let (sender, receiver) = (&self.config.motes[from], &self.config.motes[to]);
        let ends = moved[0].unwrap_or(&sender.position).iter().zip(moved[1].unwrap_or(&receiver.position));
        let distance = ends.map(|(a, b)| u128::from(a.abs_diff(*b)).pow(2)).sum::<u128>().isqrt() as u64;
        let loss = self.changes.losses.get(&(from, to)).or(self.losses.get(&(sender.id, receiver.id)));
        let range = u64::from(self.config.range_mm.max(1));
        // A mote that has left must still get the rest of a frame that it had begun to hear.
        (from != to && (distance <= range || moved.iter().any(Option::is_some)))
            .then(|| Path::new(to, distance, range, loss.copied().unwrap_or(self.config.loss_ppm)))
    }
}
