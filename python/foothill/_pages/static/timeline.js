// A timeline's controls: zoom, pan, search, hover and the links to it from the rest of the page.
const SHORTEST_VIEW = 1e4;

class Timeline {
  constructor(box) {
    const parts = ["canvas", "select", "input", "output", ".tip", ".legend", ".picked"];
    [this.canvas, this.chooser, this.search, this.status, this.tip, this.legend, this.details] =
      parts.map((part) => box.querySelector(part));
    this.box = box;
    this.view = {};
  }

  async start() {
    await this.load();
    this.chooser.onchange = () => this.load();
    this.search.oninput = () => this.find();
    this.search.onkeydown = (event) => { if (event.key === "Enter") this.next(); };
    this.box.querySelector("[data-next]").onclick = () => this.next();
    for (const button of all("[data-zoom]", this.box)) button.onclick = () => this.zoom(Number(button.dataset.zoom));
    this.listenToCanvas();
    new ResizeObserver(() => this.canvas.clientWidth !== this.view.width && this.paint()).observe(this.box);
    darkMode.addEventListener("change", () => this.paint());
  }

  async load() {
    this.data = prepare(await unpack(all("script", this.box)[this.chooser.selectedIndex]));
    const used = new Set();
    const drawn = new Uint8Array(this.data.labels.length);
    for (const lane of this.data.lanes) lane.labels.forEach((label) => { drawn[label] = 1; });
    this.data.labels.forEach(([, sort], label) => drawn[label] && used.add(sort));
    const keys = Object.keys(SORTS).filter((sort) => used.has(sort)).map((sort) => SORTS[sort]);
    if (this.data.memory.length) keys.push([`${SORTS.collective[0]}99`, "allocated"], [`${SORTS.dispatch[0]}44`, "reserved"]);
    this.legend.replaceChildren(...keys.map(([tone, textContent]) => make("span", { textContent, style: `--tone: ${tone}` })));
    this.view = { from: 0, to: this.data.end };
    this.find();
  }

  paint() {
    const { canvas, data, view } = this;
    view.width = canvas.clientWidth;
    view.left = view.width < 600 ? 76 : 150;
    canvas.style.height = `${data.height}px`;
    [canvas.width, canvas.height] = [view.width, data.height].map((size) => size * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    draw(pen, data, view);
    const matches = view.found ? `${view.found.reduce((sum, spans) => sum + spans.length, 0).toLocaleString("en")} found; ` : "";
    this.status.textContent = `${matches}${duration(view.to - view.from)} from ${duration(view.from)}`;
  }

  show(from, length) {
    length = Math.min(Math.max(length, SHORTEST_VIEW), this.data.end);
    this.view.from = Math.max(0, Math.min(from, this.data.end - length));
    this.view.to = this.view.from + length;
    this.paint();
  }

  frame(start, end, margin) {
    this.show(start - margin, end - start + 2 * margin);
  }

  zoom(factor, about = (this.view.from + this.view.to) / 2) {
    const { from, to } = this.view;
    const length = Math.min(Math.max((to - from) * factor, SHORTEST_VIEW), this.data.end);
    this.show(about - (about - from) * length / (to - from), length);
  }

  pan(share) {
    const length = this.view.to - this.view.from;
    this.show(this.view.from + share * length, length);
  }

  // A whole name or line finds just that; anything else finds what contains it.
  find() {
    const wanted = this.search.value.trim().toLowerCase();
    const tables = [this.data.labels.map(([name]) => [name]), this.data.lines]
      .map((table) => table.map((texts) => texts.map((text) => text.toLowerCase())));
    const exact = tables.some((table) => table.some(([name]) => name === wanted));
    const [labels, lines] = tables
      .map((table) => table.map((texts) => (exact ? texts[0] === wanted : texts.some((text) => text.includes(wanted)))));
    this.view.found = wanted ? this.data.lanes.map((lane) => {
      const spans = [];
      lane.labels.forEach((label, at) => { if (labels[label] || lines[lane.lines[at]]) spans.push(at); });
      return spans;
    }) : null;
    this.view.picked = null;
    this.paint();
  }

  // Goes to the match after the picked span, and round again at the end.
  next() {
    const after = (time) => this.data.lanes.flatMap((lane, index) => {
      const spans = this.view.found?.[index] ?? [];
      const at = spans[bisect(spans.length, (nth) => lane.starts[spans[nth]] > time)];
      return at === undefined ? [] : [{ lane, at }];
    }).sort((a, b) => a.lane.starts[a.at] - b.lane.starts[b.at])[0];
    const { picked } = this.view;
    const span = (picked && after(picked.lane.starts[picked.at])) || after(-1);
    if (span) this.pick(span, true);
  }

  pick(span, zoomIn) {
    this.view.picked = span;
    this.details.textContent = this.describe(span);
    const { lane, at } = span;
    if (zoomIn) this.frame(lane.starts[at], lane.ends[at], 4 * lane.lengths[at]);
    else this.paint();
  }

  describe({ lane, at }) {
    const [name, sort] = this.data.labels[lane.labels[at]];
    const title = `${sort === "dispatch" ? "dispatch of " : ""}${name}`;
    const line = this.data.lines[lane.lines[at]];
    return `${title}: ${duration(lane.lengths[at])} predicted, at ${duration(lane.starts[at])}${line ? `\n${line.join("   ")}` : ""}`;
  }

  timeAt({ offsetX }) {
    const { from, to, left, width } = this.view;
    return from + (offsetX - left) * (to - from) / (width - left);
  }

  spanAt(event) {
    const lane = this.data.lanes.find(({ top, height }) => event.offsetY >= top && event.offsetY < top + height);
    if (!lane || event.offsetX < this.view.left) return null;
    const [early, time, late] = [-2, 0, 2].map((slack) => this.timeAt({ offsetX: event.offsetX + slack }));
    const at = bisect(lane.ends.length, (at) => lane.ends[at] >= time);
    if (lane.starts[at] <= late) return { lane, at };
    return lane.ends[at - 1] >= early ? { lane, at: at - 1 } : null;
  }

  memoryAt(event) {
    const levels = this.data.memory.find(({ top, height }) => event.offsetY >= top && event.offsetY < top + height)?.levels;
    const level = levels?.[bisect(levels.length, (at) => levels[at][0] > this.timeAt(event)) - 1];
    return level && `${memorySize(level[1])} allocated, ${memorySize(level[3])} reserved`;
  }

  hover(event) {
    const span = this.spanAt(event);
    const { tip, canvas } = this;
    tip.textContent = span ? this.describe(span) : this.memoryAt(event) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(event.offsetX + 20, canvas.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${canvas.offsetTop + event.offsetY + 18}px`;
  }

  listenToCanvas() {
    const { canvas } = this;
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = { at: event.clientX, moved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!drag) return this.hover(event);
      if (!drag.moved && Math.abs(event.clientX - drag.at) < 3) return;
      this.tip.hidden = true;
      this.pan((drag.at - event.clientX) / (this.view.width - this.view.left));
      drag = { at: event.clientX, moved: true };
    };
    canvas.onpointerup = (event) => {
      const span = drag && !drag.moved && this.spanAt(event);
      if (span) this.pick(span, false);
      drag = null;
    };
    canvas.onpointercancel = canvas.onpointerleave = () => { drag = null; this.tip.hidden = true; };
    canvas.ondblclick = (event) => this.zoom(0.25, this.timeAt(event));
    // The plain wheel scrolls the page, until a click has made the timeline the thing in hand.
    canvas.onwheel = (event) => {
      const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (!(sideways || event.ctrlKey || event.metaKey || document.activeElement === canvas)) return;
      event.preventDefault();
      if (sideways) this.pan(event.deltaX / this.view.width);
      else this.zoom(Math.exp(Math.max(-1, Math.min(1, event.deltaY / 200))), this.timeAt(event));
    };
    canvas.onkeydown = (event) => {
      const factor = { w: 0.7, "+": 0.7, s: 1.4, "-": 1.4, f: Infinity }[event.key];
      const share = { a: -0.15, ArrowLeft: -0.15, d: 0.15, ArrowRight: 0.15 }[event.key];
      if (event.ctrlKey || event.metaKey) return;
      if (factor) this.zoom(factor);
      if (share) this.pan(share);
    };
  }

  // `link` is the dataset of a button or link elsewhere in the page.
  async follow(link) {
    if (link.process && link.process !== this.chooser.value && this.chooser.querySelector(`[value="${link.process}"]`)) {
      this.chooser.value = link.process;
      await this.load();
    }
    this.search.value = link.find ?? "";
    this.find();
    const points = this.data.marks.find(({ name }) => name === link.mark)?.points;
    if (points) {
      const [start, end] = [Math.min(...points.map((point) => point.start)), Math.max(...points.map((point) => point.end))];
      this.frame(start, end, Math.max((end - start) / 2, 5e7));
    } else if (link.time) {
      this.frame(link.time * 1e12, link.time * 1e12, this.data.end / 40);
    } else {
      this.zoom(Infinity);
    }
    this.box.closest("section").scrollIntoView();
  }
}

starters.push(async () => {
  const timelines = new Map(all(".timeline").map((box) => [box.id, new Timeline(box)]));
  await Promise.all([...timelines.values()].map((timeline) => timeline.start()));
  document.addEventListener("click", (event) => {
    const link = event.target.closest("[data-mark], [data-find], [data-time]");
    if (link) timelines.get("run-timeline")?.follow(link.dataset);
  });
});
