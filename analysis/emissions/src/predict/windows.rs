//! Matches each window of a signal by itself against all those of training.

use rayon::prelude::*;
use wide::{CmpGt, f32x8};

use crate::model::{Model, Moments, WINDOW};

const LANES: usize = 8;
/// So many of the signal's windows share one pass over the model's.
const BATCH: usize = 4;

/// The model's windows that are nearest to one of the signal's.
#[derive(Clone, Copy)]
pub struct Match {
    /// The best of each lane. The first is the best of all.
    pub candidates: [u32; LANES],
    pub correlation: f32,
}

/// With mean 0 and length 1. The nearest of these is the one with the largest product, whatever the gain.
fn normalised(values: [f32; WINDOW]) -> [f32; WINDOW] {
    let Moments { mean, squares, .. } = values.into_iter().collect();
    values.map(|value| if squares > 0.0 { ((f64::from(value) - mean) / squares.sqrt()) as f32 } else { 0.0 })
}

pub fn expected(model: &Model, window: u32) -> [f32; WINDOW] {
    model.windows[window as usize].map(|state| model.templates[state as usize].mean)
}

/// The model must have a window.
pub fn match_all(model: &Model, windows: &[[f32; WINDOW]]) -> Vec<Match> {
    let number = |group: usize, lane: usize| ((group * LANES + lane) % model.windows.len()) as u32;
    let transposed = |group: usize| {
        let rows: [_; LANES] = std::array::from_fn(|lane| normalised(expected(model, number(group, lane))));
        std::array::from_fn(|cycle| f32x8::from(rows.map(|row| row[cycle])))
    };
    let groups: Vec<[f32x8; WINDOW]> = (0..model.windows.len().div_ceil(LANES)).map(transposed).collect();
    let match_batch = |batch: &[[f32; WINDOW]]| {
        let wanted: [_; BATCH] = std::array::from_fn(|index| normalised(batch[index % batch.len()]).map(f32x8::splat));
        let (mut best, mut places) = ([f32x8::splat(-2.0); BATCH], [f32x8::ZERO; BATCH]);
        for (place, group) in groups.iter().enumerate() {
            let mut products = [f32x8::ZERO; BATCH];
            for (cycle, known) in group.iter().enumerate() {
                for (product, wanted) in products.iter_mut().zip(&wanted) {
                    *product = known.mul_add(wanted[cycle], *product);
                }
            }
            for (index, product) in products.into_iter().enumerate() {
                places[index] = product.cmp_gt(best[index]).blend(f32x8::splat(place as f32), places[index]);
                best[index] = best[index].fast_max(product);
            }
        }
        (0..batch.len()).map(move |index| {
            let (best, places) = (best[index].to_array(), places[index].to_array());
            let mut lanes: [usize; LANES] = std::array::from_fn(|lane| lane);
            lanes.sort_by(|&a, &b| best[b].total_cmp(&best[a]));
            Match { candidates: lanes.map(|lane| number(places[lane] as usize, lane)), correlation: best[lanes[0]] }
        })
    };
    windows.par_chunks(BATCH).flat_map_iter(match_batch).collect()
}
