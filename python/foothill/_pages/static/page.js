// What every page does: its menu, tables, tabs and charts. Text from the data is only ever set as textContent.
const FIRST_ROWS = 12;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const darkMode = matchMedia("(prefers-color-scheme: dark)");
const starters = [];

function inflate(script) {
  const text = atob(script.textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

const unpack = (script) => inflate(script).json();

function startMenu() {
  for (const section of all("section")) {
    const textContent = section.querySelector("h2").textContent;
    document.querySelector("nav").append(make("a", { href: `#${section.id}`, textContent }));
  }
}

const KEYWORDS = "and as assert async await break class continue def del elif else except finally for from global if " +
  "import in is lambda not or pass raise return try while with yield None True False";
const TOKENS = new RegExp([
  /(?<comment>#.*)/.source,
  /(?<string>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')/.source,
  `\\b(?<keyword>${KEYWORDS.replaceAll(" ", "|")})\\b`,
  /\b(?<digits>\d[\d_.]*(?:e-?\d+)?)/.source,
].join("|"), "g");

// Colours one line of Python. Excerpts start anywhere, so a line is all that there is to go by.
function highlight(line) {
  const text = line.textContent;
  const parts = [];
  let done = 0;
  for (const { 0: textContent, index, groups } of text.matchAll(TOKENS)) {
    const className = Object.keys(groups).find((name) => groups[name]);
    parts.push(text.slice(done, index), make("span", { className, textContent }));
    done = index + textContent.length;
  }
  line.replaceChildren(...parts, text.slice(done));
}

function startTable(box) {
  const body = box.querySelector("tbody");
  const rows = [...body.rows];
  const filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the rows" });
  const more = make("button");
  let limit = FIRST_ROWS;
  const show = () => {
    const wanted = filter.value.toLowerCase();
    const matches = rows.filter((row) => row.textContent.toLowerCase().includes(wanted));
    body.replaceChildren(...matches.slice(0, limit));
    more.hidden = matches.length <= limit;
    more.textContent = `Show all ${matches.length.toLocaleString("en")}`;
  };
  filter.oninput = show;
  more.onclick = () => { limit = Infinity; show(); };
  if (rows.length > limit) {
    box.append(make("div", { className: "more" }));
    box.lastChild.append(filter, more);
    show();
  }

  all("th", box).forEach((heading, column) => {
    heading.onclick = () => {
      const isText = heading.classList.contains("text");
      const rising = heading.ariaSort ? heading.ariaSort === "descending" : isText;
      for (const other of all("th", box)) other.ariaSort = null;
      heading.ariaSort = rising ? "ascending" : "descending";
      const value = (row) => Number(row.cells[column].dataset.value || -Number.MAX_VALUE);
      const text = (row) => row.cells[column].textContent;
      rows.sort((a, b) => (rising ? 1 : -1) * (isText ? text(a).localeCompare(text(b)) : value(a) - value(b)));
      show();
    };
  });
}

function startTabs(box) {
  const tabs = all("[role=tab]", box);
  const choose = (chosen) => all("[role=tabpanel]", box).forEach((panel, at) => {
    panel.hidden = at !== chosen;
    tabs[at].ariaSelected = String(at === chosen);
  });
  tabs.forEach((tab, at) => { tab.onclick = () => choose(at); });
  choose(0);
}

let plotlyLoaded;

async function drawChart(box, source) {
  plotlyLoaded ??= inflate(document.getElementById("plotly")).text()
    .then((textContent) => document.head.append(make("script", { textContent })));
  const [{ data, layout }] = await Promise.all([unpack(source), plotlyLoaded]);
  const axis = { gridcolor: colour("rule"), zerolinecolor: colour("rule"), automargin: true, ticklabelstandoff: 4 };
  await Plotly.react(box, data, {
    paper_bgcolor: colour("panel"),
    plot_bgcolor: colour("panel"),
    font: { color: colour("dim"), family: "system-ui, sans-serif", size: 12 },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    width: box.clientWidth,
    height: box.clientHeight,
    uirevision: "keep the zoom",
    hovermode: "closest",
    hoverlabel: { align: "left" },
    ...layout,
    legend: { orientation: "h", yanchor: "bottom", y: 1.01, x: 0, maxheight: 0.25, ...layout.legend },
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  }, { displayModeBar: false });
  box.dataset.drawn = "true";
}

// Plotly takes a while to load, so a chart waits until the rest of the page is up and its own tab is open.
function startChart(box) {
  const source = box.firstElementChild;
  const draw = () => box.offsetWidth > 0 && drawChart(box, source);
  new ResizeObserver(draw).observe(box);
  darkMode.addEventListener("change", draw);
}

async function start() {
  startMenu();
  all(".python").forEach(highlight);
  await Promise.all(starters.map((starter) => starter()));
  all(".table").forEach(startTable);
  all(".tabs").forEach(startTabs);
  document.body.dataset.ready = "true";
  setTimeout(() => all(".chart").forEach(startChart), 50);
}
