// A network of motes. This follows page.js, and uses its helpers.

const RADIO_STATES = ["off", "idle", "listening", "receiving", "sending"];
const LEDS = ["red", "green", "yellow"];
const FATES = ["delivered", "collision", "loss", "radio-off", "fifo-overflow", "filtered"];
const PARTS = { cpu: "CPU", radio: "Radio", flash: "Flash", leds: "LEDs", sensors: "Sensors" };
const MAP_HEIGHT = 420, MAP_MARGIN = 40, MOTE_RADIUS = 13;
const LANE = 40, LANE_LEFT = 70, SHORTEST_VIEW_NS = 2e6;
const MAX_LINKS = 2000;

const percent = share => `${(100 * share).toFixed(share > 0 && share < 0.01 ? 3 : 1)}%`;
const tip = text => svg("title", {}, text);
const tableRow = (tag, cells) => html("tr", {}, ...cells.map(cell => html(tag, {}, cell)));
const passed = link => FATES.reduce((sum, fate) => sum + (link.fates[fate] ?? 0), 0);
// A frame that the radio filtered out was for another mote, so it says nothing about the link.
const wanted = link => passed(link) - (link.fates.filtered ?? 0);
const delivery = link => (link.fates.delivered ?? 0) / wanted(link);
const worstLinks = links => links.toSorted((a, b) => (delivery(a) || 0) - (delivery(b) || 0)).slice(0, MAX_LINKS);

// Motes that share a place stand in a ring around it.
function mapPoints({ motes }) {
  const all = motes.flatMap(mote => mote.positions.map(([, position]) => position));
  const [xs, ys] = [0, 1].map(axis => all.map(position => position[axis]).sort((a, b) => a - b));
  const groups = Map.groupBy(motes, mote => String(mote.positions.at(-1)[1]));
  const ring = size => size === 1 ? 0 : groups.size === 1 ? MAP_HEIGHT / 2 - MAP_MARGIN : Math.min(80, 6 * size + 8);
  const margin = MAP_MARGIN + Math.max(...[...groups.values()].map(group => ring(group.length)));
  const [width, depth] = [xs.at(-1) - xs[0], ys.at(-1) - ys[0]];
  const scale = width + depth === 0 ? 0 :
    Math.min(width ? (WIDTH - 2 * margin) / width : Infinity, depth ? (MAP_HEIGHT - 2 * margin) / depth : Infinity);
  const height = depth * scale + 2 * margin;
  const project = ([x, y]) => [WIDTH / 2 + (x - xs[0] - width / 2) * scale, height - margin - (y - ys[0]) * scale];
  const points = new Map();
  for (const group of groups.values()) {
    group.forEach((mote, index) => {
      const [x, y] = project(mote.positions.at(-1)[1]), angle = 2 * Math.PI * index / group.length;
      points.set(mote.mote, [x - ring(group.length) * Math.cos(angle), y - ring(group.length) * Math.sin(angle)]);
    });
  }
  return { points, project, height };
}

function drawMap(network) {
  const { points, project, height } = mapPoints(network);
  const line = link => {
    const [[x1, y1], [x2, y2]] = [points.get(link.from), points.get(link.to)];
    const quality = delivery(link) >= 0.9 ? "good" : delivery(link) >= 0.5 ? "fair" : "poor";
    return svg("line", { class: `link ${quality}`, x1: (x1 + x2) / 2, y1: (y1 + y2) / 2, x2, y2 },
      tip(`${link.from} to ${link.to}: ${percent(delivery(link))} delivered`));
  };
  const trail = mote => mote.positions.length > 1 &&
    svg("polyline", { class: "moved", points: mote.positions.map(([, position]) => project(position)).join(" ") });
  const circle = mote => {
    const [x, y] = points.get(mote.mote);
    return svg("g", {}, tip(`mote ${mote.mote} at ${mote.positions.at(-1)[1].join(", ")} m`),
      svg("circle", { class: "mote", cx: x, cy: y, r: MOTE_RADIUS }), svg("text", { class: "name", x, y }, `${mote.mote}`));
  };
  fill(byId("map"), { viewBox: `0 0 ${WIDTH} ${height}` }, [
    svg("rect", { class: "ground", width: WIDTH, height }),
    ...network.motes.map(trail),
    ...worstLinks(network.links.filter(wanted)).reverse().map(line),
    ...network.motes.map(circle),
  ]);
  byId("map-note").textContent = `The range is ${network.range} m. The half of a link beside a mote shows what that mote ` +
    "received: green from 90%, orange from 50%, else red. A dashed line is the way that a mote moved.";
}

// One path for all the times at which `changes` has `value`. What is briefer than a pixel is drawn a pixel wide.
function bars(changes, value, view, y, height) {
  const runs = [];
  changes.forEach(([start, held], index) => {
    const end = changes[index + 1]?.[0] ?? view.end;
    if (held !== value || end <= view.start || start >= view.end) return;
    const left = view.x(start), right = Math.max(view.x(end), left + 1), last = runs.at(-1);
    if (last && left <= last[1]) last[1] = right; else runs.push([left, right]);
  });
  return runs.map(([left, right]) => `M${left.toFixed(1)} ${y}H${right.toFixed(1)}v${height}H${left.toFixed(1)}z`).join("");
}

// Of several within one pixel, only the first.
function visible(items, timeOf, view) {
  const inside = items.filter(item => view.start <= timeOf(item) && timeOf(item) <= view.end);
  return [...Map.groupBy(inside, item => Math.round(view.x(timeOf(item)))).values()].map(group => group[0]);
}

function frameMark(frame, view, top) {
  const fates = frame.fates.map(([mote, fate]) => `mote ${mote} ${fate}`).join(", ") || "nobody in range";
  const text = `${seconds(frame.time_ns)}, ${bytes(frame.length)} ${frame.injected ? "injected into" : "from"} mote ${frame.mote}: ${fates}`;
  const mark = svg("path", { class: "frame", d: `M${view.x(frame.time_ns)} ${top + 7}l-4 -7h8z` }, tip(text));
  mark.addEventListener("click", () => { byId("frame").textContent = text; });
  return mark;
}

function drawActivity(network) {
  const length = network.timeline_end_ns / 2 ** byId("zoom").valueAsNumber;
  const start = (network.timeline_end_ns - length) * byId("pan").valueAsNumber, end = start + length;
  const x = time => LANE_LEFT + (RIGHT - LANE_LEFT) * Math.min(1, Math.max(0, (time - start) / length || 0));
  const view = { start, end, x }, frames = Map.groupBy(network.frames, frame => frame.mote);
  const lane = (mote, index) => {
    const top = 20 + LANE * index;
    const shape = (name, d) => d && svg("path", { class: `state ${name}`, d });
    return svg("g", { "data-mote": mote.mote },
      svg("text", { x: 0, y: top + 20 }, `mote ${mote.mote}`),
      svg("rect", { class: "ground", x: LANE_LEFT, y: top + 8, width: RIGHT - LANE_LEFT, height: 26 }),
      ...RADIO_STATES.map(state => shape(state, bars(mote.radio, state, view, top + 8, 13))),
      ...LEDS.map((led, number) => shape(led, bars(mote.leds[number], true, view, top + 22 + 4 * number, 3))),
      ...visible(frames.get(mote.mote) ?? [], frame => frame.time_ns, view).map(frame => frameMark(frame, view, top)),
      ...visible(mote.restarts, ([time]) => time, view).map(([time, cause]) =>
        svg("line", { class: "restart", x1: x(time), x2: x(time), y1: top, y2: top + 36 }, tip(`restarted at ${seconds(time)}: ${cause}`))));
  };
  const label = (share, anchor) => svg("text", { x: x(start + share * length), y: 12, "text-anchor": anchor }, seconds(start + share * length));
  const lanes = network.motes.filter(mote => mote.has_timeline).map(lane);
  fill(byId("activity"), { viewBox: `0 0 ${WIDTH} ${20 + LANE * lanes.length}` }, [])
    .replaceChildren(label(0, "start"), label(0.5, "middle"), label(1, "end"), ...lanes);
  byId("span").textContent = `${seconds(start)} to ${seconds(end)}`;
}

function listTotals({ motes, links }) {
  const millijoules = joules => (1000 * joules).toFixed(3);
  byId("motes").append(
    tableRow("th", ["Mote", "Frames sent", "Restarts", "CPU awake", "Radio on", ...Object.values(PARTS), "Total, mJ"]),
    ...motes.map(mote => tableRow("td", [
      `${mote.mote}`, count(mote.frames_sent), count(mote.restart_count), percent(mote.cpu_duty_cycle), percent(mote.radio_duty_cycle),
      ...Object.keys(PARTS).map(part => millijoules(mote.parts[part])), millijoules(mote.joules),
    ])));
  const isCut = links.length > MAX_LINKS;
  fill(byId("links"), {}, [
    isCut && html("caption", {}, `The ${count(MAX_LINKS)} worst of ${count(links.length)} links, as on the map`),
    links.length === 0 && html("caption", {}, "No mote's frame came within range of another."),
    tableRow("th", ["From", "To", "Frames", ...FATES, "Delivery"]),
    ...(isCut ? worstLinks(links) : links).map(link => tableRow("td", [
      `${link.from}`, `${link.to}`, count(passed(link)), ...FATES.map(fate => count(link.fates[fate] ?? 0)),
      wanted(link) ? percent(delivery(link)) : "none wanted",
    ])),
  ]);
}

if (data.network) {
  const { network } = data;
  byId("network").hidden = false;
  byId("summary").prepend(`${count(network.motes.length)} ${network.motes.length === 1 ? "mote" : "motes"} for ${seconds(network.end_ns)}. `);
  byId("states").append(...RADIO_STATES.map(badge), "Below each radio are the three LEDs. A triangle is a frame, and a red line a restart.");
  byId("zoom").max = Math.max(0, Math.log2(network.timeline_end_ns / SHORTEST_VIEW_NS));
  byId("view").addEventListener("input", () => drawActivity(network));
  drawMap(network);
  drawActivity(network);
  listTotals(network);
}
