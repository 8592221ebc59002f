//! A flame graph, as one SVG file with no script in it.

use std::io::{self, Write};
use std::sync::Arc;

use sysemu_text::{Count, Escaped};
use sysemu_tools::Profile;

use crate::render::markup;

const WIDTH: f64 = 1200.0;
const ROW_HEIGHT: usize = 17;
const CHARACTER_WIDTH: f64 = 7.3;
/// Narrower boxes are left out, with all above them.
const NARROWEST: f64 = 0.2;

type Stack<'a> = (&'a [Arc<str>], u64);

/// A function within its callers.
struct Flame<'a> {
    name: &'a str,
    depth: usize,
    /// In cycles, from the left edge.
    start: u64,
    cycles: u64,
}

pub fn write_flame_graph(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let cycles = profile.stacks.cycles();
    let stacks: Vec<Stack> = cycles.iter().map(|(names, &cycles)| (&names[..], cycles)).collect();
    let total = profile.total.cycles;
    let scale = WIDTH / total.max(1) as f64;
    let mut flames = vec![Flame { name: "all", depth: 0, start: 0, cycles: total }];
    lay_out(&stacks, 0, 0, scale, &mut flames);
    let height = (flames.iter().map(|flame| flame.depth).max().unwrap_or(0) + 1) * ROW_HEIGHT;
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">"#
    )?;
    for Flame { name, depth, start, cycles } in flames {
        let (x, y, width) = (start as f64 * scale, height - (depth + 1) * ROW_HEIGHT, cycles as f64 * scale);
        let hue = name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 50;
        let name = Escaped(name).to_string();
        let label: String = name.chars().take(((width - 4.0) / CHARACTER_WIDTH) as usize).collect();
        write!(out, "<g><title>{}: {} cycles, {:.2}%</title>", markup(&name), Count(cycles), 100.0 * width / WIDTH)?;
        write!(
            out,
            r#"<rect x="{x:.2}" y="{y}" width="{width:.2}" height="{}" fill="hsl({hue},85%,65%)"/>"#,
            ROW_HEIGHT - 1
        )?;
        writeln!(out, r#"<text x="{:.2}" y="{}">{}</text></g>"#, x + 2.0, y + 12, markup(&label))?;
    }
    writeln!(out, "</svg>")
}

/// Adds the flames of sorted `stacks` that agree in their first `depth` names.
fn lay_out<'a>(stacks: &[Stack<'a>], depth: usize, mut start: u64, scale: f64, flames: &mut Vec<Flame<'a>>) {
    for group in stacks.chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)) {
        let cycles = group.iter().map(|&(_, cycles)| cycles).sum();
        if let Some(name) = group[0].0.get(depth).filter(|_| cycles as f64 * scale >= NARROWEST) {
            flames.push(Flame { name, depth: depth + 1, start, cycles });
            lay_out(group, depth + 1, start, scale, flames);
        }
        start += cycles;
    }
}
