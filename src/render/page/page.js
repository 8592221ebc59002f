"use strict";
// Names come from the guest, so they only ever enter the page as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const FORMS = ["verbatim", "decoded", "fragment", "strided", "derived"];
const WIDTH = 1040, LEFT = 290, RIGHT = WIDTH - 10;
const MAX_ROWS = 50;

const byId = id => document.getElementById(id);
const count = number => number.toLocaleString("en-US");
const bytes = number => `${count(number)} ${number === 1 ? "byte" : "bytes"}`;
const seconds = nanoseconds => `${(nanoseconds / 1e9).toFixed(6)} s`;
const shorten = (text, limit) => text.length > limit ? `${text.slice(0, limit - 1)}…` : text;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(child => child));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("memory").namespaceURI, tag), attributes, children);
const badge = name => html("span", { class: `badge ${name}` }, name);

// Text

function stack(title, frames, isOpen) {
  const item = frame => html("li", {}, frame);
  return frames.length > 0 && html("details", isOpen ? { open: "" } : {}, html("summary", {}, title), html("ul", { class: "stack" }, ...frames.map(item)));
}

function card(copy, ...more) {
  const life = copy.born_ns === null ? "" :
    `, written at ${seconds(copy.born_ns)}` + (copy.died_ns === null ? "" : `, gone at ${seconds(copy.died_ns)}`);
  return html("div", { class: `card ${copy.form}` },
    html("h3", {}, badge(copy.form), `${bytes(copy.bytes)} in ${copy.owner}`),
    html("p", { class: "faint" }, copy.place + life + (copy.rewrites ? `, made ${count(copy.rewrites + 1)} times in between` : "")),
    ...more,
    stack("Written by", copy.written_by, more.length === 0),
    stack("Overwritten by", copy.ended_by, true));
}

function showHeader() {
  document.title = `${data.title} - sysemu`;
  byId("title").append(data.audit ? badge(data.audit.verdict) : "", data.title);
  byId("summary").textContent = data.summary;
  byId("warnings").append(...data.warnings.map(warning => html("li", {}, warning)));
}

function showAudit({ counted, others }) {
  const judged = ({ copy, remarks }) =>
    card(copy, ...remarks.map(([heading, text]) => html("p", {}, html("b", {}, `${heading}: `), text)));
  byId("audit").hidden = false;
  fill(byId("findings"), {}, [
    counted.length === 0 && html("p", {}, "Nothing counts against the program."),
    ...counted.map(judged),
    others.length > 0 && html("details", {}, html("summary", {}, `${others.length} not counted`), ...others.map(judged)),
  ]);
}

function showChains() {
  byId("origins").hidden = data.chains.length === 0;
  data.chains.forEach((chain, index) => {
    const last = chain.at(-1);
    const title = html("summary", {}, badge(last.form), `${bytes(last.bytes)} in ${last.owner}`);
    const links = html("ol", {}, ...chain.map(link => html("li", {}, card(link))));
    byId("chains").append(html("details", index === 0 ? { open: "" } : {}, title, links));
  });
}

// The time axis. Copies come in bursts, so by default each event gets the same width.

const born = copy => copy.born_ns ?? data.end_ns;
const moments = [...new Set([
  ...data.copies.flatMap(copy => [born(copy), copy.died_ns ?? data.end_ns]),
  ...data.samples.map(([time]) => time),
  data.end_ns,
])].sort((a, b) => a - b);

function position(time) {
  const evenly = byId("scale").value === "events";
  let low = 0, high = moments.length - 1;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (moments[middle] < time) low = middle + 1; else high = middle;
  }
  const share = evenly ? low / (moments.length - 1) : (time - moments[0]) / (data.end_ns - moments[0]);
  return LEFT + (RIGHT - LEFT) * (share || 0);
}

/** Replaces a chart's contents, adding the axis, the marks and the cursor. */
function chart(id, height, shapes) {
  const line = (kind, x) => svg("line", { class: kind, x1: x, x2: x, y1: 16, y2: height });
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  const marks = data.marks.filter(([, time]) => time >= moments[0]).flatMap(([name, time]) =>
    [line("mark", position(time)), label(position(time), 11, position(time) > RIGHT - 80 ? "end" : "start", name)]);
  const axis = [label(LEFT, height + 15, "start", seconds(moments[0])), label(RIGHT, height + 15, "end", seconds(data.end_ns))];
  byId(id).setAttribute("viewBox", `0 0 ${WIDTH} ${height + 22}`);
  byId(id).replaceChildren(...shapes, ...marks, ...axis, line("cursor", LEFT));
}

/** A rectangle that stands for a copy, and shows its details when chosen. */
function copyShape(copy, box) {
  const hint = svg("title", {}, `${bytes(copy.bytes)}, ${copy.form}, in ${copy.owner}`);
  const shape = svg("rect", { ...box, class: `copy ${copy.form}`, tabindex: 0 }, hint);
  for (const event of ["click", "focus"]) shape.addEventListener(event, () => byId("detail").replaceChildren(card(copy)));
  return shape;
}

function drawTimeline() {
  const LANE = 9, MAX_LANES = 8;
  const shapes = [];
  let top = 18;
  for (const [owner, copies] of Map.groupBy(data.copies.toSorted((a, b) => born(a) - born(b)), copy => copy.owner)) {
    const laneEnds = [];
    const bars = copies.map(copy => {
      const x = Math.min(position(born(copy)), RIGHT - 3);
      const width = Math.max(3, position(copy.died_ns ?? data.end_ns) - x);
      const free = laneEnds.findIndex(end => end <= x);
      const lane = free >= 0 ? free : Math.min(laneEnds.length, MAX_LANES - 1);
      laneEnds[lane] = x + width;
      return copyShape(copy, { x, y: top + 5 + lane * LANE, width, height: LANE - 1 });
    });
    const height = laneEnds.length * LANE + 9;
    shapes.push(
      svg("rect", { class: "ground", x: LEFT, y: top, width: RIGHT - LEFT, height }),
      svg("text", { x: 0, y: top + 13 }, shorten(owner, 44), svg("title", {}, owner)),
      ...bars);
    top += height + 3;
  }
  chart("timeline", top, shapes);
}

function drawAmount() {
  const TOP = 18, BOTTOM = 140;
  const most = Math.max(1, ...data.samples.map(([, amount]) => amount));
  const steps = data.samples.map(([time, amount]) => `H${position(time)}V${BOTTOM - (BOTTOM - TOP) * amount / most}`);
  chart("amount", BOTTOM, [
    svg("rect", { class: "ground", x: LEFT, y: TOP, width: RIGHT - LEFT, height: BOTTOM - TOP }),
    svg("path", { class: "area", d: `M${LEFT} ${BOTTOM}${steps.join("")}H${RIGHT}V${BOTTOM}Z` }),
    svg("text", { x: LEFT - 8, y: TOP + 10, "text-anchor": "end" }, bytes(most)),
    svg("text", { x: LEFT - 8, y: BOTTOM, "text-anchor": "end" }, "0"),
  ]);
}

function drawMemory(alive) {
  const ROWS = 16, COLUMNS = 64, MARGIN = 90, HEIGHT = 15;
  const cellBytes = Math.ceil(data.memory_bytes / ROWS / COLUMNS), width = (RIGHT - MARGIN) / COLUMNS;
  const shapes = [];
  for (let row = 0; row < ROWS; row++) {
    shapes.push(
      svg("text", { x: 0, y: row * HEIGHT + 11 }, `0x${(row * COLUMNS * cellBytes).toString(16)}`),
      svg("rect", { class: "ground", x: MARGIN, y: row * HEIGHT, width: RIGHT - MARGIN, height: HEIGHT - 1 }));
  }
  // Copies are ranked, so the first in a cell is the one that gives most away.
  for (const [cell, [copy]] of Map.groupBy(alive.filter(copy => copy.in_ram), copy => Math.floor(copy.address / cellBytes))) {
    const box = { x: MARGIN + cell % COLUMNS * width, y: Math.floor(cell / COLUMNS) * HEIGHT, width: width - 1, height: HEIGHT - 1 };
    shapes.push(copyShape(copy, box));
  }
  byId("memory").setAttribute("viewBox", `0 0 ${WIDTH} ${ROWS * HEIGHT}`);
  byId("memory").replaceChildren(...shapes);
}

function listAlive(alive) {
  const row = (tag, cells) => html("tr", {}, ...cells.map(cell => html(tag, {}, cell)));
  const rows = alive.slice(0, MAX_ROWS).map(copy =>
    row("td", [html("code", {}, copy.place), count(copy.bytes), badge(copy.form), copy.owner]));
  if (alive.length > MAX_ROWS) rows.push(row("td", [`and ${count(alive.length - MAX_ROWS)} more`]));
  byId("alive").replaceChildren(row("th", ["Place", "Bytes", "Form", "Owner"]), ...rows);
}

function showMoment() {
  const now = moments[byId("moment").valueAsNumber];
  const alive = data.copies.filter(copy => born(copy) <= now && (copy.died_ns === null || now < copy.died_ns));
  byId("now").textContent = `${seconds(now)}: ${count(alive.length)} ${alive.length === 1 ? "copy" : "copies"}`;
  for (const cursor of document.querySelectorAll(".cursor")) fill(cursor, { x1: position(now), x2: position(now) }, []);
  drawMemory(alive);
  listAlive(alive);
}

function drawCharts() {
  drawTimeline();
  drawAmount();
  showMoment();
}

showHeader();
if (data.audit) showAudit(data.audit);
showChains();
byId("history").hidden = !data.shows_taint;
if (data.shows_taint) {
  byId("legend").append(...FORMS.map(badge), "Choose a bar to see who wrote it.");
  fill(byId("moment"), { max: moments.length - 1, value: moments.length - 1 }, []).addEventListener("input", showMoment);
  byId("scale").addEventListener("change", drawCharts);
  drawCharts();
}
