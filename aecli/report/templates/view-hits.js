// The hits, and selections of them as conditions. report/view/columns.py packs what is read here.

const content = JSON.parse(document.getElementById("content").textContent);
const rowCount = content.files.reduce((sum, file) => sum + file.rows, 0);
const hasWaveform = new Uint8Array(rowCount);
for (const row in content.waveforms) hasWaveform[row] = 1;
const MISSING = -400; // the exponent of a missing number

async function unpack({least, width, bytes}) {
  const text = atob(bytes), deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const length = planes.length / width;
  const at = row => {
    let excess = 0;
    for (let plane = width - 1; plane >= 0; plane--) excess = 256 * excess + planes[plane * length + row];
    return least + excess;
  };
  return {length, at};
}

// A column's values are SI numbers or, if it has classes, the indices of those.
class Column {
  #values;

  static async of(described) {
    const parts = await Promise.all(described.packed.map(unpack));
    return Object.assign(new Column(), {factor: 1}, described, {parts});
  }

  at(row) {
    if (this.classes) return this.parts[0].at(row);
    const exponent = this.parts[1].at(row);
    return exponent === MISSING ? NaN : Number(`${this.parts[0].at(row)}e${exponent}`);
  }

  get values() {
    return (this.#values ??= new Float64Array(rowCount).map((_, row) => this.at(row)));
  }
}

const columns = new Map((await Promise.all(content.columns.map(Column.of))).map(c => [c.name, c]));

// A selection is a list of terms that all hold. A term has a test of a row, the conditions that
// keep its hits, and those that drop them. It has no conditions if none can express it.

// The least number of so many digits that is at least `bound`. It splits the drawn values as `bound` does.
function roundedUp(bound, digits) {
  const unit = 10 ** (Math.floor(Math.log10(Math.abs(bound) || 1)) - digits + 1);
  return Number((Math.ceil((bound / unit).toPrecision(15)) * unit).toPrecision(digits));
}

// From `low` up to but not including `high`. A side beyond which there is no hit stays open.
function between(column, low, high, rows) {
  const {values, spelt} = column;
  [low, high] = [low, high].map(bound => roundedUp(bound, column.digits));
  const sides = [];
  if (rows.some(row => values[row] < low)) sides.push([`>= ${low}`, `< ${low}`]);
  if (rows.some(row => values[row] >= high)) sides.push([`< ${high}`, `>= ${high}`]);
  const missing = rows.some(row => Number.isNaN(values[row]));
  if (!sides.length && !missing) return null;
  const keep = sides.length ? sides.map(side => side[0]) : ["!= nan"];
  const drop = [...sides.map(side => side[1]), ...(missing ? ["== nan"] : [])];
  return {
    column,
    holds: row => values[row] >= low && values[row] < high,
    keep: spelt && keep.map(text => `${spelt} ${text}`),
    drop: spelt && [drop.map(text => `${spelt} ${text}`).join(" or ")],
  };
}

// Classes are joined by `or`, since the commas of `in` would split the cell of a CSV manifest.
function among(column, chosen) {
  const {values, spelt, classes} = column, wanted = new Set(chosen);
  const words = chosen.map(value => (classes ? classes[value].spelt : String(value)));
  const keep = classes ? words.map(word => `${spelt} == ${word}`).join(" or ") : `${spelt} in ${words}`;
  const writable = spelt && words.every(Boolean);
  return {
    column,
    holds: row => wanted.has(values[row]),
    keep: writable && [keep],
    drop: writable && words.map(word => `${spelt} != ${word}`),
  };
}

// A hit is outside the selection if it is outside any one term.
function conditionsOf(terms) {
  if (!terms.length || !terms.every(term => term.keep)) return null;
  const either = (these, those) => these.flatMap(one => those.map(other => `${one} or ${other}`));
  return {keep: terms.flatMap(term => term.keep), drop: terms.map(term => term.drop).reduce(either)};
}

const quotedForShell = text => `'${text.replaceAll("'", "'\\''")}'`;
