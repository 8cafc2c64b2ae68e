"use strict";

const OUTCOMES = { resolved: "✓", unresolved: "✕", ungraded: "?", error: "!", not_run: "·" };
const COLOURS = ["#3b76d6", "#d9730d", "#9a5fd0", "#149a94", "#cf4f8c", "#85861c"];
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("overview").textContent);
const titles = new Map(Object.entries(report.titles));
const colour = (run) => `--run: ${COLOURS[run % COLOURS.length]}`;
const percent = (rate) => `${(rate * 100).toFixed(1)}%`;
const words = (name) => name.replace("_", " ");

// Spells out whatever could hide text or reorder it.
const inert = (text) =>
  text.replace(/[\0-\b\v-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g, (character) =>
    character === "\r" ? "\\r" : `\\u{${character.charCodeAt(0).toString(16)}}`,
  );

// The only way that data enters the page: strings become text nodes, never markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) node.append(typeof child === "string" ? inert(child) : child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("plot").namespaceURI, tag), attributes, children);

function put(id, ...children) {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
}

function section({ heading, paragraphs }) {
  return html("section", { class: "card" }, html("h2", {}, heading), paragraphs.map((text) => html("p", {}, text)));
}

function headline({ resolved, settings, tasks, repeats }, run) {
  const { heading, paragraphs: differences } = report.settings[run];
  const of = repeats > 1 ? `${tasks} tasks × ${repeats}` : tasks;
  return html(
    "section",
    { class: "card", style: colour(run) },
    html("h2", { title: inert(heading) }, heading),
    html("span", { class: "rate" }, resolved ? percent(resolved.rate) : "Not graded"),
    settings.replayed && html("span", { class: "badge" }, "Replayed: no model's score"),
    resolved && html("p", {}, `${resolved.count} of ${of} resolved (${resolved.interval.map(percent).join(" to ")})`),
    html("div", { class: "differences" }, differences.map((text) => html("p", { class: "quiet" }, text))),
  );
}

function figures([numbers, names, ...rows]) {
  const title = (text, column) => html("th", { class: "name", style: `${colour(column - 1)}; color: var(--run)` }, text);
  const row = ([label, ...cells]) =>
    html(
      "tr",
      { class: label.startsWith(" ") ? "minor" : "major" },
      html("th", { scope: "row" }, label),
      cells.map((text) => html("td", { class: text === "unknown" ? "quiet" : "" }, text)),
    );
  return [[numbers, names].map((cells) => html("tr", {}, cells.map(title))), rows.map(row)];
}

// A run of unknown cost has no place on the axis, so it stands in a lane of its own.
function drawPlot() {
  const graded = report.runs.filter((run) => run.resolved);
  const unpriced = graded.filter((run) => run.spent.cost_per_task === null);
  const priced = unpriced.length < graded.length;
  const [left, top, bottom, edge] = [42, 10, 256, byId("plot").clientWidth - 20];
  const lane = unpriced.length && (priced ? Math.max(90, 34 * unpriced.length) : edge - left);
  const right = edge - lane;
  const most = Math.max(0, ...graded.map((run) => run.spent.cost_per_task)) || 1;
  const tick = [2.5, 5, 10, 20, 50].map((n) => n * 10 ** Math.floor(Math.log10(most) - 1)).find((n) => 4 * n > most);
  const x = (cost) => left + (cost / (4 * tick)) * (right - left);
  const y = (rate) => bottom - rate * (bottom - top);
  const label = (x, y, text, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);
  const quarters = [0, 1, 2, 3, 4];
  const point = (run) => {
    const number = report.runs.indexOf(run);
    const place = unpriced.indexOf(run);
    const at = place < 0 ? x(run.spent.cost_per_task) : right + (lane * (place + 1)) / (unpriced.length + 1);
    const [low, high] = run.resolved.interval.map(y);
    return svg(
      "g",
      { class: "run", style: colour(number) },
      svg("title", {}, `${report.settings[number].heading}, ${percent(run.resolved.rate)}`),
      svg("path", { d: `M${at} ${low}V${high}M${at - 5} ${low}h10M${at - 5} ${high}h10` }),
      svg("circle", { cx: at, cy: y(run.resolved.rate), r: 4.5 }),
      label(at + 9, y(run.resolved.rate) + 4, `${number + 1}${run.settings.replayed ? " (replayed)" : ""}`, "start"),
    );
  };
  put(
    "plot",
    quarters.map((n) => svg("line", { x1: left, x2: edge, y1: y(n / 4), y2: y(n / 4) })),
    quarters.map((n) => label(left - 6, y(n / 4) + 4, `${n * 25}%`, "end")),
    priced && quarters.map((n) => label(x(n * tick), bottom + 18, `$${Number((n * tick).toPrecision(3))}`)),
    priced && label((left + right) / 2, bottom + 38, "Cost per task"),
    lane && svg("line", { x1: right, x2: right, y1: top, y2: bottom, "stroke-dasharray": 4 }),
    lane && label(right + lane / 2, bottom + 38, "Cost unknown"),
    graded.map(point),
  );
  const legendEntry = (run, index) => run.resolved && html("span", { style: colour(index) }, `${index + 1} ${run.name}`);
  put("plot-legend", report.runs.map(legendEntry));
}

function patchLine(line) {
  const kind = /^(diff |index |--- |\+\+\+ |@@)/.test(line) ? "quiet" : { "+": "added", "-": "removed" }[line[0]];
  return html("span", { class: kind ?? "" }, line);
}

function steps(turns, problem) {
  let step = 0;
  return turns.map(({ role, text, calls }) => {
    const prose = text && html("p", { class: "prose" }, text);
    if (role === "system") return html("details", {}, html("summary", {}, "System prompt"), prose);
    if (role !== "assistant") return text.trim() !== problem.trim() && html("pre", { class: "ungraded" }, text);
    const call = ({ command, output }) => [
      command && html("pre", { class: "command" }, command),
      html("pre", { class: "output" }, output ?? "[No result was recorded.]"),
    ];
    return [html("h3", {}, `Step ${++step}`), prose, calls.map(call)];
  });
}

function trial({ result, problem, patch, turns, log }) {
  if (!result) return html("p", {}, "This task has not run.");
  const known = (value, show) => (value == null ? "unknown" : show(value));
  const facts = [
    result.exit_status,
    `steps: ${known(result.steps, String)}`,
    `cost: ${known(result.cost, (cost) => `$${cost.toFixed(4)}`)}`,
    `time: ${known(result.seconds, (seconds) => `${seconds.toFixed(1)} s`)}`,
  ];
  const warning = (label, items) => items?.length && html("pre", { class: "error" }, `${label}: ${items.join(", ")}`);
  return [
    html("p", { class: "quiet" }, facts.join(" · ")),
    warning("Error", result.error && [result.error]),
    warning("Touches tests or their configuration", result.flagged),
    warning("Binaries left out of the patch", result.binaries),
    warning("Large files left out of the patch", result.large_files),
    warning("Unreadable or special files", result.unreadable),
    warning("Steps that gave another result at a resume", result.drifted_steps),
    html("h3", {}, "Task"),
    html("p", { class: "prose" }, problem.trimEnd()),
    html("h3", {}, "Patch"),
    patch ? html("pre", {}, patch.replace(/\n$/, "").split("\n").map(patchLine)) : html("p", {}, "None."),
    turns ? steps(turns, problem) : [html("h3", {}, "Log"), html("pre", {}, log)],
  ];
}

function openTrial(index, title) {
  const data = byId(`trial-${index}`);
  if (document.readyState === "loading" && !data?.nextSibling) return setTimeout(openTrial, 100, index, title);
  put("trial-title", title);
  put("trial-body", data ? trial(JSON.parse(data.textContent)) : "This copy of the page is cut short.");
  byId("trial").showModal();
  byId("trial").scrollTop = 0;
}

function taskRow([id, cells]) {
  const button = ({ run, outcome, flagged, index }, repeat, all) => {
    const kind = `mark ${outcome}${flagged ? " flagged" : ""}`;
    const title = `${id}, run ${run + 1}${all.length > 1 ? `, repeat ${repeat + 1}` : ""}: ${words(outcome)}`;
    const node = html("button", { class: kind, title, "aria-label": title }, OUTCOMES[outcome]);
    node.addEventListener("click", () => openTrial(index, title));
    return node;
  };
  const group = ({ repeats }, run) => {
    const buttons = cells.filter((cell) => cell.run === run).map(button);
    const gaps = () => Array.from({ length: repeats }, () => html("span", { class: "mark", title: "Not in this run" }));
    return html("span", { class: "repeats", style: colour(run) }, buttons.length ? buttons : gaps());
  };
  const title = titles.get(id);
  const label = html("div", {}, html("span", { class: "id" }, id), title && html("p", { class: "title quiet", title: inert(title) }, title));
  const node = html("div", { class: "task" }, label, report.runs.map(group));
  return { id, node, disputed: cells.some((cell) => cell.outcome !== cells[0].outcome) };
}

function drawGrid() {
  const tasks = Map.groupBy(report.cells.map((cell, index) => ({ ...cell, index })), (cell) => cell.id);
  const rows = [...tasks].sort(([a], [b]) => (a < b ? -1 : 1)).map(taskRow);
  const filter = () => {
    const [wanted, onlyDisputed] = [byId("search").value.toLowerCase(), byId("disputed").checked];
    for (const row of rows) row.node.hidden = !row.id.toLowerCase().includes(wanted) || (onlyDisputed && !row.disputed);
    const shown = rows.filter((row) => !row.node.hidden).length;
    put("shown", `${shown} of ${rows.length} tasks, with the runs in order. A mark opens its patch and steps.`);
  };
  const width = report.runs.reduce((sum, run) => sum + 12 + 26 * run.repeats, 330);
  byId("grid").style.setProperty("--row", `${width}px`);
  put("grid", rows.map((row) => row.node));
  const key = ([name, mark]) => html("span", {}, html("span", { class: `mark ${name}` }, mark), ` ${words(name)}`);
  put("legend", Object.entries({ ...OUTCOMES, flagged: "" }).map(key));
  for (const id of ["search", "disputed"]) byId(id).addEventListener("input", filter);
  filter();
}

put("headlines", report.runs.map(headline));
put("figures", figures(report.table));
document.body.style.setProperty("--table", `${190 + 105 * report.runs.length}px`);
const isCaution = ({ heading }) => heading === "Cautions";
// One comparison fits beside the table. Several get the whole width below it.
put(report.runs.length > 2 ? "comparisons" : "findings", report.findings.filter((each) => !isCaution(each)).map(section));
put("cautions", report.findings.filter(isCaution).map(section));
put("common", section(report.settings.at(-1)));
drawGrid();
drawPlot();
addEventListener("resize", drawPlot);
byId("trial").addEventListener("click", (event) => event.target === byId("trial") && byId("trial").close());
