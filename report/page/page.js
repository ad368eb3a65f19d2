// Draws a History. Text gets into the page only as text nodes, and the page's policy forbids every
// way of having a string read as markup.
"use strict";

const PARTS = ["input", "compute", "waiting", "network"];
const POLL_MILLISECONDS = 2000;
const SVG = "http://www.w3.org/2000/svg";

// Elements

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);
const tip = (text) => svg("title", {}, text);
const faint = (...children) => html("span", { class: "faint" }, children);

function card(title, aside, ...children) {
  return html("section", {}, html("div", { class: "heading" }, html("h2", {}, title), aside), children);
}

function legend(entries) {
  return html("span", { class: "legend faint" }, entries.map(([name, colour]) => html("span", { class: colour }, name)));
}

function table(names, rows) {
  const row = (tag) => (cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("div", { class: "scroll" }, html("table", {}, row("th")(names), rows.map(row("td"))));
}

/** A place for `draw(width)`, which is called once the page has been laid out. */
function canvas(draw) {
  return Object.assign(html("div", { class: "canvas" }), { draw });
}

// Words and numbers

const whole = (value) => Math.round(value).toLocaleString("en-US");
const nameOf = ({ role, index }) => (role === "master" ? role : `${role} ${index}`);
const clock = (time) => new Date(time * 1000).toLocaleTimeString([], { hourCycle: "h23" });
const date = (time) => new Date(time * 1000).toLocaleString([], { hourCycle: "h23" });
const scoredOn = (status) => (status.backlog ? "new segment" : "eval");
const sum = (values) => values.reduce((total, value) => total + value, 0);
const totalOf = (stepTime) => sum(PARTS.map((part) => stepTime[part]));

function number(value) {
  if (!Number.isFinite(value)) return "–";
  if (Math.abs(value) >= 1000 && Math.abs(value) < 1e12) return whole(value);
  const rounded = Number(value.toPrecision(4));
  return value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e12) ? rounded.toExponential() : String(rounded);
}

function brief(value) {
  const isLarge = Math.abs(value) >= 10000 && Math.abs(value) < 1e15;
  return isLarge ? value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 4 }) : number(value);
}

function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 1) return `${Number((seconds * 1000).toPrecision(3))} ms`;
  if (seconds < 60) return `${Number(seconds.toPrecision(3))} s`;
  const [large, small, size] = seconds < 3600 ? ["min", "s", 1] : ["h", "min", 60];
  const count = Math.round(seconds / size);
  return `${Math.floor(count / 60)} ${large}` + (count % 60 ? ` ${count % 60} ${small}` : "");
}

// Axes

const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
}

/** Round values that enclose `values`, and `warp`, which spaces them evenly. */
function valueAxis(values, { fromZero, mayBeLogarithmic }) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (mayBeLogarithmic && low > 0 && high / low > 10) {
    // In half powers of ten, which are rounded to 1 and 3.
    [low, high] = [Math.floor(2 * Math.log10(low)), Math.ceil(2 * Math.log10(high * 1.06))];
    const step = high - low <= 5 ? 1 : 2 * Math.ceil((high - low) / 10);
    const halves = multiples(step, low - step + 1, high + step - 1);
    return { warp: Math.log10, ticks: halves.map((half) => 10 ** Math.floor(half / 2) * (half % 2 ? 3 : 1)) };
  }
  if (fromZero) low = Math.min(low, 0);
  const step = roundStep((high - low > 1e-6 * Math.abs(high) ? high - low : Math.abs(high) / 10 || 1) / 4);
  const first = Math.floor(low / step) * step;
  return { warp: (value) => value, ticks: multiples(step, first, Math.max(Math.ceil(high / step) * step, first + step)) };
}

// Curves

/** Each of `lines` has a `name`, a `colour` and `points`, which are pairs of a step and a value. */
function chart(history, title, allLines, options = {}) {
  const lines = allLines
    .map((line) => ({ ...line, points: line.points.filter(([, value]) => Number.isFinite(value)) }))
    .filter((line) => line.points.length > 0);
  if (lines.length === 0) return null;
  const resting = lines.length > 1 ? legend(lines.map((line) => [line.name, line.colour])) : "";
  const aside = faint(resting);

  return card(title, aside, canvas((width) => {
    const [left, top, bottom] = [46, 6, 146];
    const lastStep = Math.max(history.status.step, ...lines.map((line) => line.points.at(-1)[0]), 1);
    const { warp, ticks } = valueAxis(lines.flatMap((line) => line.points.map(([, value]) => value)), options);
    const x = scale(0, lastStep, left, width - 6);
    const height = scale(warp(ticks[0]), warp(ticks.at(-1)), bottom, top);
    const y = (value) => height(warp(value));
    const cursor = svg("line", { class: "cursor", y1: top, y2: bottom, visibility: "hidden" });
    const picture = svg("svg", { width, height: bottom + 18, role: "img", "aria-label": `${title} by step` },
      ticks.map((tick) => [
        svg("line", { class: "grid", x1: left, x2: width - 6, y1: y(tick), y2: y(tick) }),
        svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, brief(tick))]),
      multiples(Math.max(roundStep((lastStep * 50) / width), 1), 0, lastStep).map((step) =>
        svg("text", { x: x(step), y: bottom + 16, "text-anchor": "middle" }, brief(step))),
      history.incidents.filter(({ replica, step }) => replica && step <= lastStep).map(({ step }) =>
        svg("line", { class: "loss-at", x1: x(step), x2: x(step), y1: top, y2: bottom })),
      lines.map(({ colour, points }) => svg("g", { class: colour },
        svg("polyline", { class: "curve", points: points.map(([step, value]) => `${x(step)},${y(value)}`).join(" ") }),
        points.length <= 16 && points.map(([step, value]) => svg("circle", { class: "solid", cx: x(step), cy: y(value), r: 2.5 })))),
      cursor);

    picture.onpointermove = (event) => {
      const distance = ([step]) => Math.abs(x(step) - (event.clientX - picture.getBoundingClientRect().left));
      const nearest = (points) => points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
      const found = lines.map((line) => nearest(line.points));
      const [step] = nearest(found);
      fill(cursor, { x1: x(step), x2: x(step), visibility: "visible" }, []);
      aside.replaceChildren(`step ${whole(step)}`, legend(found.map(([, value], at) => [number(value), lines[at].colour])));
    };
    picture.onpointerleave = () => {
      cursor.setAttribute("visibility", "hidden");
      aside.replaceChildren(resting);
    };
    return picture;
  }));
}

function curves(history) {
  const trained = (key, colour) => ({ name: "train", colour, points: history.points.map((point) => [point.step, point[key]]) });
  const evaluated = (key) => ({ name: scoredOn(history.status), colour: "orange", points: history.evaluations.map((at) => [at.step, at.eval[key]]) });
  const metrics = new Set(history.evaluations.flatMap((at) => Object.keys(at.eval)));
  metrics.delete("loss");
  const charts = [
    chart(history, "Loss", [trained("loss", "blue"), evaluated("loss")], { mayBeLogarithmic: true }),
    // One evaluation is no curve, and is among the facts.
    history.evaluations.length > 1 && [...metrics].map((metric) => chart(history, history.status.backlog ? `${metric} on each new segment` : `Eval ${metric}`, [evaluated(metric)])),
    chart(history, "Examples/s", [trained("examples_per_second", "green")], { fromZero: true }),
    chart(history, "Learning rate", [trained("learning_rate", "violet")], { fromZero: true }),
  ].flat().filter(Boolean);
  return charts.length > 0 && html("div", { class: "row", id: "curves" }, charts);
}

// The timeline

/** The runs lie end to end, whatever time passed between them. */
function timeAxis(runs, from, to) {
  const gap = Math.min(14, (to - from) / 4 / runs.length);
  const seconds = sum(runs.map((run) => run.to - run.from)) || 1;
  const perSecond = (to - from - gap * (runs.length - 1)) / seconds;
  const starts = runs.map((_, at) => from + at * gap + perSecond * sum(runs.slice(0, at).map((run) => run.to - run.from)));
  const x = (time) => {
    const at = Math.max(runs.findLastIndex((run) => run.from <= time), 0);
    return starts[at] + perSecond * Math.max(Math.min(time, runs[at].to) - runs[at].from, 0);
  };
  const least = 80 / perSecond;
  const unit = least > 1800 ? 3600 : least > 30 ? 60 : 1;
  const step = unit * roundStep(least / unit);
  const ticks = runs.flatMap((run) =>
    multiples(step, 0, run.to - run.from - (run === runs.at(-1) ? 0 : least * 0.8)).map((offset) =>
      ({ x: x(run.from + offset), label: offset > 0 ? `+${duration(offset)}` : clock(run.from) })));
  return { x, ticks };
}

function timeline(history) {
  const { runs, lifelines, checkpoints, incidents } = history;
  if (lifelines.length === 0) return null;
  const states = new Set(["running", ...lifelines.flatMap((line) => line.stints.map((stint) => stint.state))]);
  const pitch = lifelines.length > 24 ? 14 : 22;
  const middle = (row) => (row + 0.5) * pitch;
  const bottom = (lifelines.length + 1) * pitch;
  const recoveries = incidents.filter((incident) => incident.replica);
  const aside = html("span", {}, legend([...states].map((state) => [state, state])), faint(" \u2002▼ a loss, with its pause shaded"));

  return card("Replicas", aside, canvas((width) => {
    const left = 88;
    const { x, ticks } = timeAxis(runs, left, width - 8);
    const band = (from, to, attributes, ...children) =>
      svg("rect", { x: x(from), width: Math.max(x(to) - x(from), 1.5), ...attributes }, children);
    const label = (row, text) => svg("text", { class: "name", x: 0, y: middle(row) + 4 }, text);
    return svg("svg", { id: "timeline", width, height: bottom + 18, role: "img", "aria-label": "Each replica's state over time" },
      ticks.map((tick) => [
        svg("line", { class: "grid", x1: tick.x, x2: tick.x, y1: 0, y2: bottom }),
        svg("text", { x: tick.x, y: bottom + 14, "text-anchor": "middle" }, tick.label)]),
      recoveries.filter((loss) => loss.paused_seconds > 0).map((loss) =>
        band(loss.time, loss.time + loss.paused_seconds, { class: "pause", y: 0, height: bottom })),
      lifelines.map((line, row) => [
        label(row, nameOf(line)),
        line.stints.map(({ from, to, state, pid }) =>
          band(from, to, { class: `solid ${state}`, y: middle(row) - pitch / 4, height: pitch / 2 },
            tip(`${state} for ${duration(to - from)} from ${clock(from)}` + (pid ? `, as process ${pid}` : "")))),
        recoveries.filter((loss) => nameOf(loss.replica) === nameOf(line)).map((loss) =>
          svg("path", { class: "mark red", d: `M${x(loss.time)},${middle(row) + 3} l-7,-13 h14z` }, tip(loss.text)))]),
      label(lifelines.length, "checkpoints"),
      checkpoints.map(({ step, time }) =>
        svg("path", { class: "mark blue", d: `M${x(time)},${middle(lifelines.length) - 6} l6,6 l-6,6 l-6,-6z` },
          tip(`step ${whole(step)}, at ${clock(time)}`))));
  }));
}

// The rest

function stepTimes({ status }) {
  const workers = status.replicas.filter((replica) => replica.step_time);
  if (workers.length === 0) return null;
  const bar = (time) => html("div", { class: "bar" }, PARTS.map((part) => {
    const percent = (100 * time[part]) / (totalOf(time) || 1);
    return html("div", { class: part, style: `width: ${percent}%`, title: `${part}: ${duration(time[part])}` },
      percent >= 5 && `${whole(percent)}%`);
  }));
  return card("Where a step's time goes", legend(PARTS.map((part) => [part, part])),
    html("p", { class: "verdict" }, html("b", {}, `The bottleneck is ${status.bottleneck.part}: `), `${status.bottleneck.text}.`),
    table(["Worker", "Step", ""], workers.map((worker) => [nameOf(worker), duration(totalOf(worker.step_time)), bar(worker.step_time)])));
}

function figures(history) {
  return history.figures.map(({ name, caption, step, png }) =>
    card(name, faint(`${caption}, at step ${whole(step)}`), html("img", { src: `data:image/png;base64,${png}`, alt: caption })));
}

function incidentList({ incidents }) {
  return incidents.length > 0 && card("Recoveries and warnings", null,
    table(["Time", "What happened"], incidents.map((incident) => [clock(incident.time), incident.text]).reverse()));
}

function rosters({ status, checkpoints }) {
  const replicas = status.replicas.map((replica) => [nameOf(replica), replica.state, String(replica.slices || "–"), replica.host]);
  const saved = checkpoints.map(({ step, time }) => [whole(step), date(time)]).reverse();
  return html("div", { class: "row" },
    replicas.length > 0 && card("Hosts", null, table(["Replica", "State", "Slices", "Host"], replicas)),
    saved.length > 0 && card("Checkpoints written", null, table(["Step", "Time"], saved)));
}

function facts({ status }) {
  const fact = (name, value) => html("div", {}, faint(name), html("b", {}, value));
  return html("section", { class: "facts" },
    fact("step", whole(status.step)),
    fact(status.backlog ? "segments done" : "epochs done", whole(status.epoch)),
    status.backlog && [fact("segments waiting", whole(status.backlog.segments)), fact("behind by", duration(status.backlog.seconds))],
    fact("loss", number(status.loss)),
    Object.entries(status.evaluation?.eval ?? {}).map(([name, value]) => fact(`${scoredOn(status)} ${name}`, number(value))),
    fact("examples/s", whole(status.examples_per_second)),
    fact("checkpoint", whole(status.checkpoint)),
    fact("recoveries", whole(status.recoveries)));
}

function heading({ title, status, runs }, note) {
  const colour = `${status.state}-job`;
  const asOf = runs.length > 0 ? `as of ${date(runs.at(-1).to)}` : "";
  return html("header", {},
    html("div", { class: "heading" }, html("h1", {}, title), faint([note, asOf].filter(Boolean).join(", "))),
    html("p", {}, html("span", { class: `pill ${colour}` }, status.state), html("span", { id: "activity" }, status.activity)),
    html("div", { class: "progress" }, html("div", { class: colour, style: `width: ${100 * status.fraction_done}%` })));
}

// Keeping it current

let shown = { history: JSON.parse(document.getElementById("history").textContent), note: "" };

function draw() {
  const { history, note } = shown;
  const main = document.querySelector("main");
  const scrolls = () => [...main.querySelectorAll(".scroll")];
  const [pageOffset, offsets] = [window.scrollY, scrolls().map((list) => list.scrollTop)];
  document.title = `${history.status.state}: ${history.title}`;
  main.replaceChildren();
  fill(main, {}, [heading(history, note), facts(history), curves(history), timeline(history), stepTimes(history),
    figures(history), incidentList(history), rosters(history)]);
  for (const place of main.querySelectorAll(".canvas")) place.append(place.draw(place.clientWidth));
  scrolls().forEach((list, at) => (list.scrollTop = offsets[at] ?? 0));
  window.scrollTo(window.scrollX, pageOffset);
}

async function poll() {
  try {
    const response = await fetch("history.json", { signal: AbortSignal.timeout(5 * POLL_MILLISECONDS) });
    shown = { history: await response.json(), note: "live" };
  } catch {
    shown.note = "no answer from the master: if the job has ended, report.html tells how";
  }
  if (document.getSelection().isCollapsed) draw();
  setTimeout(poll, POLL_MILLISECONDS);
}

draw();
window.addEventListener("resize", draw);
if (shown.history.status.url && location.protocol.startsWith("http")) setTimeout(poll, POLL_MILLISECONDS);
