// The panels: points and bars, on axes that turn a dragged span into a term.

const INK = "#222222", BLUE = "#0072b2", PALE = "#c4c4c4";
const MARGIN = {l: 70, r: 10, t: 8, b: 42};
const CONFIG = {displayModeBar: false, responsive: true, doubleClick: false, showTips: false};

// Plotly reads some HTML in its labels.
const plain = text => text.replace(/[&<>]/g, sign => `&#${sign.charCodeAt(0)};`);
// A pseudo-random number in [0, 1), which is always the same for a row.
const randomOf = row => (Math.imul(row + 1, 2654435761) >>> 0) / 2 ** 32;

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find(step => step * power >= least);
}

// A place is a value in the axis's unit or, on a logarithmic axis, its logarithm.
class Axis {
  constructor(column, {log = false, rows, zoom, also = []}) {
    Object.assign(this, {column, rows, values: column.values, log: log && !column.classes});
    let low = Math.min(...also), high = Math.max(...also);
    this.undrawn = 0;
    for (const row of rows) {
      const place = this.place(row);
      if (!Number.isFinite(place)) this.undrawn++;
      else [low, high] = [place < low ? place : low, place > high ? place : high];
    }
    if (low > high) low = high = 0;
    const margin = 0.03 * (high - low) || 0.05 * Math.abs(low) || 1;
    this.range = zoom ?? (column.classes ? [-0.6, column.classes.length - 0.4] : [low - margin, high + margin]);
  }

  place(row) {
    if (this.column.classes) return this.values[row] + 0.7 * (randomOf(Math.imul(row, row) + this.column.name.length) - 0.5);
    const value = this.values[row] * this.column.factor;
    return this.log ? Math.log10(value) : value;
  }

  drawn(place) {
    return this.log ? 10 ** place : place;
  }

  // A row's value in words.
  textOf(row) {
    const {classes, factor} = this.column;
    return classes ? plain(classes[this.values[row]].label) : Number((this.values[row] * factor).toPrecision(7));
  }

  get layout() {
    const {label, classes} = this.column;
    const named = [...(classes ?? []).keys()].filter(code => code % Math.ceil(classes.length / 32) === 0);
    const ticks = classes && {tickvals: named, ticktext: named.map(code => plain(classes[code].label)), showgrid: false, automargin: true};
    const decades = this.log && this.range[1] - this.range[0] > 2.5 && {dtick: Math.ceil((this.range[1] - this.range[0]) / 8)};
    return {...axisLayout(label, this.log), range: [...this.range], ...ticks, ...decades};
  }

  // The term of a dragged span, in round numbers as fine as the screen. None if it holds for all.
  term(span) {
    const {column} = this, [from, to] = span.toSorted((a, b) => a - b);
    if (column.classes) {
      const codes = [...column.classes.keys()].filter(code => code + 0.35 > from && code - 0.35 < to);
      return codes.length < column.classes.length ? among(column, codes) : null;
    }
    const pixel = (this.range[1] - this.range[0]) / 400;
    const bounds = [from, to].map(drawn => {
      const step = 10 ** Math.floor(Math.log10((this.log ? 2.3 * drawn * pixel : pixel) / column.factor));
      const bound = Math.round(drawn / column.factor / step) * step;
      return column.whole ? Math.ceil(bound) : bound;
    });
    return between(column, ...bounds, this.rows);
  }
}

function axisLayout(label, log = false) {
  const style = {zeroline: false, showline: true, linecolor: INK, gridcolor: "#eeeeee", ticks: "outside", automargin: "width"};
  const scale = {type: log ? "log" : "linear", exponentformat: "power", minexponent: 6, separatethousands: true, minorloglabels: "complete"};
  return {title: {text: plain(label), standoff: 6}, ...style, ...scale};
}

function draw(div, traces, layout) {
  const style = {font: {size: 11, color: INK}, showlegend: false, hovermode: "closest", barmode: "overlay"};
  return Plotly.react(div, traces, {margin: MARGIN, ...style, ...layout}, CONFIG);
}

const pixelsOf = div => [div.clientWidth - MARGIN.l - MARGIN.r, div.clientHeight - MARGIN.t - MARGIN.b];

function line(x, y, color, more) {
  return {x, y, mode: "lines", line: {color, width: 1.2}, hoverinfo: "skip", ...more};
}

// One point for each cell of the panel that has a hit, so no outlier is lost. The cell's hit is
// chosen at random, from those with a waveform if there are any.
function cellsOf(x, y, rows, pixels, cellPx) {
  const [across, up] = pixels.map(each => Math.ceil(each / cellPx));
  const [x0, x1] = x.range, [y0, y1] = y.range, cells = new Map();
  for (const row of rows) {
    const u = (x.place(row) - x0) / (x1 - x0), v = (y.place(row) - y0) / (y1 - y0);
    if (!(u >= 0 && u < 1 && v >= 0 && v < 1)) continue;
    const key = Math.floor(u * across) * up + Math.floor(v * up), rank = randomOf(row) + hasWaveform[row];
    const cell = cells.get(key) ?? cells.set(key, {count: 0, rank: -1}).get(key);
    cell.count++;
    if (rank > cell.rank) Object.assign(cell, {row, rank});
  }
  return cells;
}

// Plotly takes long over each point, so those that `covered` would hide are left out.
function points(x, y, cells, cellPx, colourOf, covered) {
  const filled = [...cells].filter(([key]) => !covered?.has(key)).map(([, cell]) => cell);
  const most = [...cells.values()].reduce((n, cell) => Math.max(n, cell.count), 4);
  const faintest = cells.size > 1000 ? 0.45 : 0.7;
  return {
    x: filled.map(cell => x.drawn(x.place(cell.row))),
    y: filled.map(cell => y.drawn(y.place(cell.row))),
    customdata: filled.map(cell => cell.row),
    mode: "markers",
    text: filled.map(({row, count}) => `${x.textOf(row)}, ${y.textOf(row)}` + (count > 1 ? `<br>and ${count - 1} more here` : "")),
    hoverinfo: "text",
    marker: {
      size: cellPx + 1,
      line: {width: 0},
      color: filled.map(cell => colourOf(cell.row)),
      opacity: filled.map(cell => faintest + (1 - faintest) * Math.log(cell.count) / Math.log(most)),
    },
  };
}

// The bins of an axis begin at whole multiples of a round step. Each class has a bin of its own.
function binned(x, rows, bins) {
  const {classes, whole, factor} = x.column, [low, high] = x.range;
  const step = classes ? 1 : Math.max(roundStep((high - low) / bins), whole && !x.log ? factor : 0);
  const first = classes ? 0 : Math.floor(low / step);
  const counts = new Float64Array(classes?.length ?? Math.floor(high / step) - first + 1);
  let before = 0;
  for (const row of rows) {
    const bin = classes ? x.values[row] : Math.floor(x.place(row) / step + 1e-9) - first;
    if (bin < 0) before++;
    else if (bin < counts.length) counts[bin]++;
  }
  const edge = bin => x.drawn((first + bin) * step);
  const left = Array.from(counts, (_, bin) => (classes ? bin - 0.35 : edge(bin)));
  const right = Array.from(counts, (_, bin) => (classes ? bin + 0.35 : edge(bin + 1)));
  return {step, counts: [...counts], before, left, right};
}

function bars({counts, left, right}, color, unit = 1) {
  const width = right.map((end, bin) => end - left[bin]), x = left.map((start, bin) => start + width[bin] / 2);
  return {type: "bar", x, width, y: counts.map(count => count / unit), hoverinfo: "y", marker: {color, line: {width: 0}}};
}
