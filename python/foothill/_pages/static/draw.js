// Draws a timeline on a canvas. Times are picoseconds. A frame costs by its pixels, not by the spans in view.
const SORTS = {
  cube: ["#3b76e0", "cube kernel"],
  vector: ["#12897d", "vector kernel"],
  copy: ["#c9790a", "copy"],
  collective: ["#8b5cf0", "collective"],
  dispatch: ["#737d8c", "dispatch"],
  stall: ["#c76a7c", "host waits"],
  range: ["#566aa3", "range"],
};
const RULER = 38;
const MEMORY = 90;

function duration(time, precision = time) {
  const [unit, size] = [["s", 1e12], ["ms", 1e9], ["\u00b5s", 1e6]].find(([, size]) => time >= size) ?? ["ns", 1e3];
  const digits = precision === time ? 2 : Math.max(0, Math.ceil(Math.log10(size / precision) - 1e-9));
  return time ? `${(time / size).toFixed(digits)} ${unit}` : "0";
}

function memorySize(bytes) {
  const [unit, size] = [["GiB", 2 ** 30], ["MiB", 2 ** 20]].find(([, size]) => bytes >= size) ?? ["KiB", 1024];
  return `${(bytes / size).toFixed(1)} ${unit}`;
}

// The first index, from `low`, at which `holds` is true; it must be so from there on.
function bisect(length, holds, low = 0) {
  for (let high = length; low < high;) {
    const middle = (low + high) >> 1;
    if (holds(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Works out each span's times and each lane's place.
function prepare(data) {
  const height = data.lanes.length > 24 ? 14 : 24;
  let top = RULER;
  for (const lane of data.lanes) {
    const count = lane.gaps.length;
    Object.assign(lane, { top, height, starts: new Float64Array(count), ends: new Float64Array(count) });
    lane.busy = new Float64Array(count + 1);
    for (let at = 0, time = 0; at < count; at++) {
      lane.starts[at] = time += lane.gaps[at];
      lane.ends[at] = time += lane.lengths[at];
      lane.busy[at + 1] = lane.busy[at] + lane.lengths[at];
    }
    top += height;
  }
  for (const track of data.memory) {
    const most = (column) => track.levels.reduce((most, level) => Math.max(most, level[column]), 1);
    Object.assign(track, { top, height: MEMORY, peak: most(1), ceiling: Math.min(most(3), 1.4 * most(1)) });
    top += MEMORY;
  }
  return Object.assign(data, { height: top + 2, end: Math.max(data.end, 1e3) });
}

// `view` has from, to, left, width, picked, and `found`: for each lane, the spans that a search matches.
function draw(pen, data, view) {
  const scale = (view.width - view.left) / (view.to - view.from);
  const x = (time) => Math.max(-1e4, Math.min(1e5, view.left + (time - view.from) * scale));
  const time = (pixel) => view.from + (pixel - view.left) / scale;
  const [ink, dim, rule] = ["ink", "dim", "rule"].map(colour);
  const box = (style, ...where) => { pen.fillStyle = style; pen.fillRect(...where); };
  const label = (style, text, left, middle, room = Infinity) => {
    const fits = Math.floor(text.length * room / pen.measureText(text).width);
    pen.fillStyle = style;
    if (fits > 2) pen.fillText(fits >= text.length ? text : `${text.slice(0, fits - 2)}\u2026`, left, middle);
  };

  // The samples in view, each of which begins with its time, in runs that start within one pixel.
  function byPixel(samples) {
    const runs = [];
    const after = (limit, from) => bisect(samples.length, (at) => samples[at][0] > limit, from);
    for (let at = Math.max(0, after(view.from) - 1); samples[at]?.[0] <= view.to;) {
      const next = samples[at][0] < view.from ? at + 1 : after(time(Math.floor(x(samples[at][0])) + 1), at + 1);
      runs.push(samples.slice(at, next));
      at = next;
    }
    return runs;
  }

  function drawRuler() {
    const wanted = 110 / scale;
    const decade = 10 ** Math.floor(Math.log10(wanted));
    const step = decade * [1, 2, 5, 10].find((times) => times * decade >= wanted);
    for (let tick = Math.ceil(view.from / step) * step; tick <= view.to; tick += step) {
      box(rule, Math.round(x(tick)), 0, 1, data.height);
      label(dim, duration(tick, step * 0.999999), x(tick) + 4, 8, view.width - x(tick) > 60 ? Infinity : 0);
    }
  }

  function drawSpans(lane, found) {
    const { starts, ends, top, height } = lane;
    for (let at = bisect(ends.length, (at) => ends[at] >= view.from); at < ends.length && starts[at] <= view.to;) {
      const left = Math.max(x(starts[at]), view.left);
      const width = Math.min(x(ends[at]), view.width) - left;
      const [name, sort] = data.labels[lane.labels[at]];
      // Spans thinner than a pixel share it, and its strength tells how much of it they fill.
      const edge = time(Math.floor(left) + 1);
      const next = width >= 1 ? at + 1 : bisect(ends.length, (later) => ends[later] > edge, at + 1);
      const faded = found && !(found[bisect(found.length, (nth) => found[nth] >= at)] < next);
      const filled = width >= 1 ? 1 : Math.min(1, 0.35 + (lane.busy[next] - lane.busy[at]) * scale);
      pen.globalAlpha = faded ? 0.12 : found ? 1 : filled;
      box(SORTS[sort][0], width >= 1 ? left : Math.floor(left), top + 2, width > 4 ? width - 1 : Math.max(1, width), height - 4);
      if (width > 30 && height > 14) label("#fff", name.replace(/^aten::/, ""), left + 4, top + height / 2, width - 8);
      at = next;
    }
    pen.globalAlpha = found ? 0.12 : 0.75;
    for (const samples of byPixel(lane.outline)) {
      const [start, end] = [samples[0][0], samples.at(-1)[1]];
      const busy = samples.reduce((sum, sample) => sum + sample[2], 0);
      const tall = Math.max(1, (height - 4) * busy / Math.max(1, end - start));
      box(SORTS.dispatch[0], Math.floor(x(start)), top + height - 2 - tall, Math.max(1, x(end) - x(start)), tall);
    }
    pen.globalAlpha = 1;
  }

  function drawMemory({ levels, top, height, peak, ceiling, peak_time }) {
    const y = (bytes) => top + height - (height - 18) * Math.min(1, bytes / ceiling);
    const runs = byPixel(levels);
    for (const [style, high, last] of [[`${SORTS.dispatch[0]}33`, 3, 3], [`${SORTS.collective[0]}99`, 1, 2]]) {
      const column = (left, right, bytes) => right > left && box(style, left, y(bytes), right - left, y(0) - y(bytes));
      runs.forEach((run, at) => {
        const [left, right] = [run[0][0], runs[at + 1]?.[0][0] ?? data.end].map((when) => Math.floor(x(when)));
        column(left, left + 1, Math.max(...run.map((level) => level[high])));
        column(left + 1, right, run.at(-1)[last]);
      });
    }
    const text = `peak ${memorySize(peak)}`;
    const width = pen.measureText(text).width;
    box(ink, x(peak_time), top + 4, 1, height - 4);
    label(ink, text, x(peak_time) + (x(peak_time) + width + 10 > view.width ? -width - 6 : 6), top + 10);
  }

  function outline(style, lane, start, end) {
    pen.strokeStyle = style;
    pen.strokeRect(x(start) - 1, lane.top + 1, Math.max(2, x(end) - x(start)) + 1, lane.height - 2);
  }

  function drawMark({ name, race, points }) {
    const tone = colour(race ? "bad" : "warn");
    const places = points.map((point) => ({ ...point, lane: data.lanes.find((lane) => lane.name === point.lane) }));
    for (const { lane, start, end } of places) outline(tone, lane, start, end);
    pen.beginPath();
    for (const { lane, start, end } of places) pen.lineTo(x((start + end) / 2), lane.top + lane.height / 2);
    pen.stroke();
    const pole = x(places.at(-1).start);
    const width = pen.measureText(name).width + 10;
    const left = pole + width > view.width && pole <= view.width ? pole - width : pole - 1;
    box(tone, pole - 1, 18, 1, places.at(-1).lane.top - 18);
    box(tone, left, 18, width, 16);
    label(colour("panel"), name, left + 5, 26);
  }

  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineWidth: 2 });
  pen.clearRect(0, 0, view.width, data.height);
  for (const { name, top, height } of [...data.lanes, ...data.memory]) {
    box(rule, 0, top, view.width, 1);
    label(ink, view.width < 600 ? name.replace("npu:", "") : name, 0, top + Math.min(height, 24) / 2 + 1, view.left - 6);
  }
  pen.save();
  pen.beginPath();
  pen.rect(view.left, 0, view.width, data.height);
  pen.clip();
  drawRuler();
  data.lanes.forEach((lane, at) => drawSpans(lane, view.found?.[at]));
  data.memory.forEach(drawMemory);
  data.marks.forEach(drawMark);
  if (view.picked) outline(ink, view.picked.lane, view.picked.lane.starts[view.picked.at], view.picked.lane.ends[view.picked.at]);
  pen.restore();
}
