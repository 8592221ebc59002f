//! Where the motes of a topology are, and who hears whom. This needs none of the files that the topology names.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use sysemu_micaz::{Link, MoteConfig, NetworkConfig};

use super::options::MoteOptions;
use super::series::nanos;
use super::topology::{MoteEntry, Topology};
use super::units::{index_of, millimetres, parts_per_million, position};

impl MoteOptions {
    /// The network that `topology` or `count` describes, with the default fuses.
    pub fn layout(&self) -> Result<NetworkConfig> {
        self.with_topology(|topology, _| layout(topology, self))
    }

    /// `work` also gets the folder that the topology's paths are relative to.
    pub(super) fn with_topology<T>(&self, work: impl FnOnce(&Topology, &Path) -> Result<T>) -> Result<T> {
        let Some(path) = &self.topology else {
            let count = self.count.unwrap_or(1).min(NetworkConfig::MAX_MOTES + 1);
            return work(&Topology { mote: vec![MoteEntry::default(); count], ..Topology::default() }, Path::new(""));
        };
        let (text, folder) = (sysemu_text::read_file(path)?, path.parent().unwrap_or(Path::new("")));
        Topology::parse(&text).and_then(|it| work(&it, folder)).with_context(|| path.display().to_string())
    }
}

pub(super) fn layout(topology: &Topology, options: &MoteOptions) -> Result<NetworkConfig> {
    let most = NetworkConfig::MAX_MOTES;
    let hint = if options.topology.is_some() { ", each under a [[mote]] line" } else { "" };
    ensure!((1..=most).contains(&topology.mote.len()), "a network needs 1 to {most} motes{hint}");
    let mut config = NetworkConfig::default();
    for (index, entry) in (0..).zip(&topology.mote) {
        let id = entry.id.unwrap_or(index);
        add_mote(&mut config, id, entry).with_context(|| format!("mote {id}"))?;
    }
    let range = topology.range.map(millimetres).transpose()?;
    ensure!(range.is_none_or(|range| range > 0), "the range must be more than zero");
    config.range_mm = range.map_or(config.range_mm, i32::unsigned_abs);
    (config.loss_ppm, config.noise) = (parts_per_million(topology.loss)?, topology.noise.unwrap_or(config.noise));
    for link in &topology.link {
        [link.from, link.to].into_iter().try_for_each(|id| index_of(&config, id).map(drop)).context("a link")?;
        config.links.push(Link { from: link.from, to: link.to, loss_ppm: parts_per_million(link.loss)? });
    }
    Ok(config)
}

fn add_mote(config: &mut NetworkConfig, id: u16, entry: &MoteEntry) -> Result<()> {
    ensure!(index_of(config, id).is_err(), "another mote has the same ID");
    let position = if entry.position.is_empty() { [0; 3] } else { position(&entry.position)? };
    let boot_ns = entry.boot.as_deref().map(nanos).transpose()?.map(|time| time.0);
    config.motes.push(MoteConfig { id, position, boot_ns, ..MoteConfig::default() });
    Ok(())
}
