//! From the IDs, metres and probabilities that users write to a network's own numbers.

use anyhow::{Context, Result, ensure};
use sysemu_micaz::NetworkConfig;

pub(super) fn index_of(config: &NetworkConfig, id: impl Into<u32>) -> Result<usize> {
    let id = id.into();
    config.motes.iter().position(|mote| u32::from(mote.id) == id).with_context(|| {
        let ids: Vec<_> = config.motes.iter().take(20).map(|mote| mote.id.to_string()).collect();
        format!(
            "no mote has the ID {id}; there are {}{}",
            ids.join(", "),
            if config.motes.len() > 20 { " and more" } else { "" }
        )
    })
}

pub(super) fn millimetres(metres: f64) -> Result<i32> {
    ensure!(metres.abs() <= 1e6, "{metres} m is too far; the limit is 1,000 km");
    Ok((1000.0 * metres).round() as i32)
}

pub(super) fn parts_per_million(probability: f64) -> Result<u32> {
    ensure!((0.0..=1.0).contains(&probability), "a loss is a probability from 0 to 1, not {probability}");
    Ok((1e6 * probability).round() as u32)
}

pub(super) fn position(metres: &[f64]) -> Result<[i32; 3]> {
    ensure!(matches!(metres.len(), 2 | 3), "a position is [x, y] or [x, y, z], in metres");
    let mut position = [0; 3];
    for (coordinate, &metres) in position.iter_mut().zip(metres) {
        *coordinate = millimetres(metres)?;
    }
    Ok(position)
}
