//! A state machine as a page with no script.
//!
//! The states stand in a column. Edges that go down are arcs on the right, and those that go up are arcs on the left.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use sysemu_states::StateMachine;
use sysemu_text::Escaped;

use super::states::{action, remarks, role};
use crate::render::markup;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>sysemu report</title>
<style>
body { font: 15px system-ui, sans-serif; margin: 2em; color: #1b1f24; background: white }
svg { font: 13px ui-monospace, monospace; max-width: 100% }
rect { fill: #eef3fb; stroke: #33507a } .dead rect { fill: #fdecec; stroke: #b42318 }
.edge path { fill: none; stroke: #57606a } .edge:hover path { stroke: #0b62d6; stroke-width: 3 }
.edge text { paint-order: stroke; stroke: white; stroke-width: 5 }
table { border-collapse: collapse } td, th { text-align: left; padding: .3em .8em; border-bottom: 1px solid #d0d7de }
</style>
</head>
<body>"#;

/// In pixels.
const ROW: usize = 110;
const BOX: (usize, usize) = (420, 48);
const BULGE: usize = 46;
const CHARACTER: usize = 8;

fn html(text: &str) -> String {
    markup(&Escaped(text).to_string())
}

pub fn write_machine_page(out: &mut dyn Write, machine: &StateMachine, firmware: &Path) -> io::Result<()> {
    writeln!(out, "{HEAD}\n<h1>The states of {}</h1>", html(&firmware.display().to_string()))?;
    remarks(machine).iter().try_for_each(|remark| writeln!(out, "<p>{}</p>", html(remark)))?;
    write_drawing(out, machine)?;
    writeln!(out, "<h2>States</h2>\n<table>\n<tr><th>State<th>What holds<th>First reached by")?;
    for state in &machine.states {
        let (name, events) = (html(&state.name), html(&state.events.join(", then ")));
        writeln!(out, "<tr><td>{}{}<td>{name}<td>{events}", state.id, role(machine, state))?;
    }
    writeln!(
        out,
        "</table>\n<h2>Transitions</h2>\n<table>\n<tr><th>No.<th>From<th>Event<th>Condition<th>To<th>Effect"
    )?;
    for (number, it) in (1..).zip(&machine.transitions) {
        let (event, condition, action) = (html(&it.event), html(&it.condition), html(&action(it)));
        writeln!(out, "<tr><td>{number}<td>{}<td>{event}<td>{condition}<td>{}<td>{action}", it.from, it.to)?;
    }
    writeln!(out, "</table>\n</body>\n</html>")
}

fn write_drawing(out: &mut dyn Write, machine: &StateMachine) -> io::Result<()> {
    let rows: BTreeMap<_, _> = machine.states.iter().enumerate().map(|(row, state)| (&state.id, row)).collect();
    let mut arcs = BTreeMap::<_, Vec<_>>::new();
    for (number, transition) in (1..).zip(&machine.transitions) {
        arcs.entry((rows[&transition.from], rows[&transition.to])).or_default().push((number, transition));
    }
    let longest = arcs.keys().map(|(from, to)| from.abs_diff(*to)).max().unwrap_or(0);
    let margin = BULGE * longest + 40 * CHARACTER;
    let (width, height) = (2 * margin + BOX.0, ROW * machine.states.len() + ROW / 4);
    writeln!(out, r#"<svg role="img" aria-label="The state machine" width="{width}" viewBox="0 0 {width} {height}">"#)?;
    writeln!(
        out,
        r#"<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="9" markerHeight="9" markerUnits="userSpaceOnUse" orient="auto">"#
    )?;
    writeln!(out, r##"<path d="M0 0L8 4L0 8z" fill="#57606a"/></marker>"##)?;
    let top = |row: usize| ROW * row + ROW / 2;
    for (&(from, to), all) in &arcs {
        // Only an edge between neighbours has room for words. The others have their numbers in the table.
        let numbers = all.iter().map(|(number, _)| number.to_string()).collect::<Vec<_>>().join(",");
        let words = all.iter().map(|(_, it)| it.trigger()).collect::<Vec<_>>().join(" | ");
        let label = if from.abs_diff(to) <= 1 { shortened(&format!("{numbers}: {words}"), 38) } else { numbers };
        let (path, x, y, anchor) = if from == to {
            let (x, y) = (margin + 20, top(from));
            (format!("M{x} {y}c-8 -36 38 -36 30 0"), x + 40, y - 12, "start")
        } else {
            let (start, end, reach) = (top(from) + BOX.1 * 2 / 3, top(to) + BOX.1 / 3, BULGE * from.abs_diff(to));
            let (side, far, x, anchor) = match from < to {
                true => (margin + BOX.0, margin + BOX.0 + reach, margin + BOX.0 + reach * 3 / 4 + 4, "start"),
                false => (margin, margin - reach, margin - reach * 3 / 4 - 4, "end"),
            };
            let y = (start + end) / 2 + if from.abs_diff(to) > 1 { 18 } else { 0 };
            (format!("M{side} {start}C{far} {start} {far} {end} {side} {end}"), x, y, anchor)
        };
        writeln!(out, r#"<g class="edge"><title>{}</title><path d="{path}" marker-end="url(#tip)"/>"#, html(&words))?;
        writeln!(out, r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{}</text></g>"#, html(&label))?;
    }
    for (row, state) in machine.states.iter().enumerate() {
        let (class, x, y) =
            (if machine.dead_ends.contains(&state.id) { "dead" } else { "live" }, margin + 10, top(row));
        writeln!(out, r#"<g class="{class}"><title>{}</title>"#, html(&state.name))?;
        writeln!(out, r#"<rect x="{margin}" y="{y}" width="{}" height="{}" rx="6"/>"#, BOX.0, BOX.1)?;
        writeln!(
            out,
            r#"<text x="{x}" y="{}" font-weight="bold">{}{}</text>"#,
            y + 19,
            state.id,
            role(machine, state)
        )?;
        writeln!(
            out,
            r#"<text x="{x}" y="{}">{}</text></g>"#,
            y + 38,
            html(&shortened(&state.name, BOX.0 / CHARACTER - 2))
        )?;
    }
    writeln!(out, "</svg>")
}

fn shortened(text: &str, most: usize) -> String {
    if text.chars().count() <= most { text.into() } else { text.chars().take(most - 1).chain(['…']).collect() }
}
