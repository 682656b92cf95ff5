// What each panel shows, and how the page answers the user.

const $ = id => document.getElementById(id);
const WHAT = content.kind === "events" ? "events" : "hits", TITLED = WHAT[0].toUpperCase() + WHAT.slice(1);
const counted = number => number.toLocaleString("en");
const countedRows = number => `${counted(number)} ${number === 1 ? WHAT.slice(0, -1) : WHAT}`;
const [specimens, time, channels] = ["specimen", "time_s", "channel"].map(name => columns.get(name));
const all = [...columns.values()], numeric = all.filter(column => !column.classes && column !== time);
const place = ["m", "mm"].map(unit => [..."xyz"].map(c => columns.get(`${c}_${unit}`))).find(c => c.every(Boolean));
const amplitude = columns.get("amplitude_db") ?? numeric[0] ?? channels;

// `terms` is null if nothing is selected. `termsOf` has, by panel, what turns a box into terms.
let rows, terms = null, selected = null, clicked = null, zooms = {};
const termsOf = {};

const chosen = id => columns.get($(id).value);
const specimenCode = () => ($("specimen").value === "" ? null : Number($("specimen").value));
const specimenName = () => specimens.classes[specimenCode()]?.name;
const isShown = ({specimen}) => specimen.toLowerCase() === (specimenName() ?? specimen).toLowerCase();
const zoomKey = (id, axis) => (axis === "x" && id === "rate" ? "time x" : `${id} ${axis}`);
const axisOf = (id, axis, column, more) => new Axis(column, {rows, zoom: zooms[zoomKey(id, axis)], ...more});
const dragmode = () => ($("drag").value === "zoom" ? "zoom" : "select");

function colourOf(row) {
  const column = colourOf.column;
  return column ? column.classes[column.values[row]].colour : BLUE;
}

function drawPoints(id, x, y, others = [], layout = {}) {
  const div = $(id), cellPx = id === "solid" ? 3 : 5; // a fault is thin
  const [cells, marked] = [rows, selected].map(list => list && cellsOf(x, y, list, pixelsOf(div), cellPx));
  const traces = [points(x, y, cells, cellPx, marked ? () => PALE : colourOf, marked)];
  if (marked) traces.push(points(x, y, marked, cellPx, colourOf));
  if (clicked !== null) {
    const ring = {size: 14, symbol: "circle-open", color: INK, line: {width: 2}};
    traces.push(line([x.drawn(x.place(clicked))], [y.drawn(y.place(clicked))], INK, {mode: "markers", marker: ring}));
  }
  termsOf[id] = box => [x.term(box.x), y.term(box.y)];
  return draw(div, [...traces, ...others], {xaxis: x.layout, yaxis: y.layout, dragmode: dragmode(), ...layout});
}

function drawBars(id, x, bins, label, {log = false, perStep = false, others = [], layout = {}} = {}) {
  const found = binned(x, rows, bins), unit = perStep ? found.step : 1;
  const traces = [bars(found, selected ? PALE : BLUE, unit)];
  if (selected) traces.push(bars(binned(x, selected, bins), BLUE, unit));
  termsOf[id] = box => [x.term(box.x)];
  const yaxis = {...axisLayout(label, log), fixedrange: true, ...(log && {dtick: 1})};
  return draw($(id), [...traces, ...others], {xaxis: x.layout, yaxis, dragmode: dragmode(), selectdirection: "h", ...layout});
}

function noteUndrawn(id, ...axes) {
  const note = ({undrawn, log, column}) =>
    undrawn ? `Not drawn: ${countedRows(undrawn)} with no ${log ? "positive " : ""}${column.name}. ` : "";
  $(id).textContent = axes.map(note).join("");
}

function drawTime() {
  const loads = content.loads.filter(isShown), stages = specimenName() ? content.stages.filter(isShown) : [];
  const x = axisOf("time", "x", time, {also: loads.flatMap(load => [load.x[0], load.x.at(-1)])});
  const y = axisOf("time", "y", amplitude);
  const spans = stages
    .map(({span, ...stage}) => ({...stage, x0: Math.max(span[0], x.range[0]), x1: Math.min(span[1], x.range[1])}))
    .filter(({x0, x1}) => x0 < x1);
  const shapes = spans.map(({x0, x1, colour}) => (
    {x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor: colour, opacity: 0.13, line: {width: 0}, layer: "below"}));
  const annotations = spans.filter(({x0, x1}) => x1 - x0 > (x.range[1] - x.range[0]) / 16).map(({x0, x1, label}) => (
    {x: (x0 + x1) / 2, yref: "paper", y: 1, yanchor: "bottom", text: plain(label), showarrow: false}));
  const right = {overlaying: "y", side: "right", showgrid: false, fixedrange: true, rangemode: "tozero", tickmode: "auto"};
  const layout = (label, t) => ({shapes, margin: {...MARGIN, r: 80, t}, yaxis2: {...axisLayout(label), ...right}});

  const bins = Math.min(300, 40 + rows.length / 8), found = binned(x, rows, bins);
  let total = found.before;
  const totals = line(found.right, found.counts.map(count => (total += count)), INK, {yaxis: "y2"});
  noteUndrawn("rate-note", x);
  $("rate-note").append(`Rates are counted in bins of ${Number(found.step.toPrecision(1))} s.`);
  const curves = loads.map(load => line(load.x, load.y, INK, {yaxis: "y2", opacity: loads.length > 1 ? 0.4 : 1}));
  const rate = {log: $("rate-log").checked, perStep: true, others: [totals], layout: layout(`${TITLED} so far`, 8)};
  return [
    drawPoints("time", x, y, curves, {...layout(content.load_label, 20), annotations}),
    drawBars("rate", x, bins, "Rate (1/s)", rate),
  ];
}

function drawPair() {
  const [x, y] = ["x", "y"].map(axis => axisOf("pair", axis, chosen(axis), {log: $(`${axis}-log`).checked}));
  noteUndrawn("pair-note", x, y);
  return drawPoints("pair", x, y);
}

function drawHistogram() {
  const x = axisOf("histogram", "x", chosen("h"), {log: $("h-log").checked});
  noteUndrawn("histogram-note", x);
  return drawBars("histogram", x, 80, TITLED, {log: $("count-log").checked});
}

const drawChannels = () => drawBars("channels", axisOf("channels", "x", channels), 1, TITLED);

// The coordinate of each event along a direction, as a column.
function along(direction) {
  const used = [0, 1, 2].filter(c => direction[c]), values = new Float64Array(rowCount);
  for (const c of used) place[c].values.forEach((value, row) => (values[row] += direction[c] * place[c].factor * value));
  const source = used.length === 1 && place[used[0]], sign = direction[used[0]];
  return {values, factor: 1, source, sign, label: source ? (sign < 0 ? "−" : "") + source.label : "mm"};
}

function drawSolid() {
  const [turn, tilt] = ["azimuth", "elevation"].map(id => Number($(id).value));
  const sin = degrees => Number(Math.sin((degrees * Math.PI) / 180).toFixed(12)), cos = degrees => sin(degrees + 90);
  const directions = [[cos(turn), sin(turn), 0], [-sin(turn) * sin(tilt), cos(turn) * sin(tilt), cos(tilt)]];
  const flat = list => directions.map(d => list.map(point => d.reduce((sum, share, c) => sum + share * point[c], 0)));
  const scene = (specimenName() && content.scenes.find(isShown)) || {edges: [], sensors: [], channels: []};
  const wall = side => scene.edges.map(ring => [side * cos(turn), side * sin(turn), ring[0][2]]);
  const edges = [...scene.edges, ...(scene.radius ? [wall(scene.radius), wall(-scene.radius)] : [])];
  const held = flat([...edges.flat(), ...scene.sensors]);
  const axes = ["x", "y"].map((axis, i) => axisOf("solid", axis, along(directions[i]), {also: held[i]})), [x, y] = axes;

  // The same scale on both axes.
  const pixels = pixelsOf($("solid"));
  const scale = Math.max(...axes.map(({range}, i) => (range[1] - range[0]) / pixels[i]));
  axes.forEach((axis, i) => (axis.range = [-1, 1].map(side => (axis.range[0] + axis.range[1] + side * scale * pixels[i]) / 2)));

  const sensors = {mode: "markers+text", text: scene.channels, textposition: "top center", marker: {symbol: "square-open", color: INK}};
  const drawn = drawPoints("solid", x, y, [...edges.map(edge => line(...flat(edge), "#808080")), line(...flat(scene.sensors), INK, sensors)]);
  const square = x.column.source && y.column.source;
  termsOf.solid = box => (square ? [squareTerm(x, box.x), squareTerm(y, box.y)] : [obliqueTerm(x, y, box)]);
  $("solid-note").textContent = `Turned by ${turn}° and tilted by ${tilt}°.` + (x.undrawn ? ` Not drawn: ${countedRows(x.undrawn)} with no location.` : "");
  return drawn;
}

function squareTerm({column: {source, sign}, range}, span) {
  return new Axis(source, {rows, zoom: range}).term(span.map(end => sign * end));
}

function obliqueTerm(x, y, box) {
  const within = (value, [from, to]) => (value - from) * (value - to) <= 0;
  const holds = row => within(x.place(row), box.x) && within(y.place(row), box.y);
  const pooled = columns.has("event") && !specimenName();
  return {holds, oblique: true, advice: pooled ? "Choose one specimen, or look along an axis." : "Look along an axis."};
}

// Conditions on x, y and z cannot describe a box in an oblique view, so the events are listed by number.
function writableTerms() {
  const events = columns.get("event"), numbers = list => Array.from(list, row => events.values[row]);
  if (!events?.whole || !terms.some(term => term.oblique)) return terms;
  const unique = new Set(numbers(rows).filter(Number.isFinite)).size === rows.length;
  return unique ? [among(events, numbers(selected))] : terms;
}

async function redraw(...drawings) {
  document.body.ariaBusy = true;
  await Promise.all(drawings.flatMap(drawing => drawing()));
  document.body.ariaBusy = false;
}

function drawAll() {
  colourOf.column = chosen("colour");
  $("legend").replaceChildren(...(colourOf.column?.classes ?? []).slice(0, 100).map(({label, colour}) => {
    const [entry, dot] = ["span", "i"].map(tag => document.createElement(tag));
    dot.style.background = colour;
    entry.append(dot, label);
    return entry;
  }));
  return redraw(...new Set(Object.values(panels).filter(Boolean)));
}

function offer(id, text) {
  $(id).hidden = !text;
  $(id).querySelector("code").textContent = text || "";
}

// The specimens that have selected hits, those with the most first.
function whereSelected() {
  const counts = specimens.classes.map(({label}) => ({label, count: 0})), {values} = specimens;
  for (const row of selected) counts[values[row]].count++;
  const found = counts.filter(({count}) => count).sort((a, b) => b.count - a.count);
  const named = found.slice(0, 8).map(({label, count}) => `${counted(count)} in ${label}`).join(", ");
  return named + (found.length > 8 ? `, and the rest in ${found.length - 8} more.` : ".");
}

function select(newTerms) {
  terms = newTerms;
  selected = terms && rows.filter(row => terms.every(term => term.holds(row)));
  const whole = countedRows(rows.length), several = specimens.classes.length > 1, pooled = several && !specimenName();
  $("count").textContent = selected ? `${counted(selected.length)} of ${whole} selected` : whole;
  $("where").textContent = pooled && selected?.length ? whereSelected() : "";
  const writable = selected?.length ? writableTerms() : [];
  // A manifest's row names the specimen. A flag must do that itself.
  const own = several && !pooled ? [among(specimens, [specimenCode()])] : [];
  const flags = selected?.length && conditionsOf([...own, ...writable]);
  const unlike = writable.find(term => !term.column?.for_manifest), cells = flags && !unlike && conditionsOf(writable);
  $("conditions").hidden = !flags;
  let fitting = 0;
  for (const verb of ["keep", "drop"]) {
    const cell = cells && cells[verb].join("; "), fits = cell?.length <= content.cell_characters;
    offer(`${verb}-flags`, flags && flags[verb].map(each => `--keep ${quotedForShell(each)}`).join(" "));
    offer(`${verb}-cell`, fits && cell);
    fitting += fits;
  }
  const row = pooled ? "each specimen's row" : `the row of ${specimenName()}`;
  $("advice").textContent =
    !selected?.length || !(writable.length || flags) ? "Drag a box in any panel to select, or click a point."
    : !flags ? `No condition can say this. ${writable.find(term => term.advice)?.advice ?? "Rename the label with filter --recode."}`
    : fitting ? `In the manifest, use ${row}. If its cell has a condition, add this after a semicolon.`
    : cells ? "This is too long for a cell of the manifest."
    : unlike ? `A manifest cannot take this: a study filters the hits just after labelling, when ${unlike.column.name} may have other values.`
    : "";
  return drawAll();
}

function showSpecimen() {
  const code = specimenCode(), {values} = specimens;
  rows = new Uint32Array(rowCount).map((_, row) => row).filter(row => code === null || values[row] === code);
  [zooms, clicked, $("hit").hidden] = [{}, null, true];
  return select(null);
}

async function showHit(row) {
  clicked = row;
  let number = row + 1;
  const file = content.files.find(({rows}) => number <= rows || ((number -= rows), false));
  const event = content.kind === "events" && columns.get("event").at(row), waveform = content.waveforms[row];
  const specimen = specimens.classes[specimens.at(row)];
  $("hit").hidden = false;
  $("hit-title").textContent = event === false ? `Hit ${number} of ${file.quoted}` : `Event ${event} of ${specimen.label}`;
  const figure = event === false ? `hit --hit ${number}` : `event --event ${event} --specimen=${quotedForShell(specimen.name)} --hits HITS.h5`;
  offer("command", (file.waveforms || event !== false) && `aecli plot ${file.quoted} --kind ${figure} -o figure.png`);
  $("hit-note").textContent =
    waveform ? ""
    : event !== false ? "This command draws its waveforms. For HITS.h5, give the hits that it was located from."
    : file.waveforms ? "The page does not hold its waveform. This command draws it."
    : "This file has no waveforms.";
  $("values").replaceChildren();
  for (const column of all) {
    const value = column.at(row), entry = $("values").insertRow();
    entry.title = column.name;
    entry.insertCell().textContent = column.label;
    entry.insertCell().textContent = column.classes?.[value].label ?? (Number.isNaN(value) ? "–" : Number((value * column.factor).toPrecision(14)));
  }
  $("wave").hidden = $("spectrum").hidden = !waveform;
  if (waveform) {
    const parts = await Promise.all(waveform.packed.map(unpack));
    const [skipped, steps, halfDecibels] = parts.map(part => Array.from(part, (_, i) => part.at(i)));
    const us = skipped.map((count, i) => 1e6 * (waveform.start_s + (i + count) / waveform.rate_hz));
    const khz = halfDecibels.map((_, i) => (i * waveform.step_hz) / 1e3);
    const plot = (id, x, y, across, up) => draw($(id), [line(x, y, BLUE)], {xaxis: axisLayout(across), yaxis: axisLayout(up)});
    await plot("wave", us, steps.map(count => 1e3 * count * waveform.step_v), "Time from the trigger (µs)", "Signal (mV)");
    await plot("spectrum", khz, halfDecibels.map(level => level / 2), "Frequency (kHz)", "Power (dB)");
  }
  return drawAll();
}

function listen(id) {
  $(id).on("plotly_selected", event => {
    if (!event?.range) return;
    const earlier = $("drag").value === "narrow" ? terms ?? [] : [];
    // Plotly ends its own drag first.
    setTimeout(() => select([...earlier, ...termsOf[id](event.range).filter(Boolean)]));
  });
  $(id).on("plotly_click", ({points: [{customdata}]}) => customdata !== undefined && showHit(customdata));
  $(id).on("plotly_relayout", change => {
    const moved = ["x", "y"].filter(axis => [0, 1].some(end => `${axis}axis.range[${end}]` in change));
    for (const axis of moved) zooms[zoomKey(id, axis)] = $(id).layout[`${axis}axis`].range.toSorted((a, b) => a - b);
    if (moved.length) redraw(panels[id]);
  });
}

function fill(id, options, value) {
  $(id).replaceChildren(...options.map(([words, key]) => new Option(words, key)));
  $(id).value = value;
}

const varied = all.filter(column => column.classes?.length > 1 && column.classes.length <= 100);
const colours = (place ? ["stage"] : ["channel", "stage"]).find(name => varied.includes(columns.get(name)));
const named = list => list.map(({name}) => [name, name]);
const everyone = specimens.classes.length > 1 ? [["all", ""]] : [];
fill("specimen", [...everyone, ...specimens.classes.map(({label}, code) => [label, code])], everyone.length && !place ? "" : 0);
fill("colour", [["nothing", ""], ...named(varied)], colours ?? "");
const second = columns.get("duration_s") ?? columns.get("error_m") ?? numeric.find(column => column !== amplitude) ?? channels;
for (const [id, first, zoom] of [["x", amplitude, "pair x"], ["y", second, "pair y"], ["h", amplitude, "histogram x"]]) {
  fill(id, named(all), first.name);
  $(`${id}-log`).checked = first.log;
  $(id).addEventListener("input", () => ($(`${id}-log`).checked = chosen(id).log));
  for (const control of [id, `${id}-log`]) $(control).addEventListener("input", () => delete zooms[zoom]);
}
// What draws each panel, if the data has its columns.
const panels = {time: time && drawTime, rate: time && drawTime, pair: drawPair, channels: drawChannels, histogram: drawHistogram, solid: place && drawSolid};
for (const id in panels) Object.assign($(id).parentElement, {hidden: !panels[id], onchange: () => redraw(panels[id])});
$("specimen").onchange = showSpecimen;
$("colour").onchange = $("drag").onchange = drawAll;
$("azimuth").oninput = $("elevation").oninput = drawSolid;
if (place) window.onresize = drawSolid;
$("clear").onclick = () => select(null);
$("unzoom").onclick = () => ((zooms = {}), drawAll());
for (const button of document.querySelectorAll(".offer button")) {
  button.onclick = () => {
    getSelection().selectAllChildren(button.nextElementSibling);
    document.execCommand("copy"); // unlike navigator.clipboard, it works over plain HTTP too
  };
}
await showSpecimen();
Object.keys(panels).filter(id => panels[id]).forEach(listen);
