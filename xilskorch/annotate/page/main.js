// The page: a queue of rows, the row being marked, and the outcome of a revision.

const $ = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const count = (n, thing) => `${n} ${thing}${n === 1 ? "" : "s"}`;
const AHEAD = 4, STOCK = 12; // rows that are explained, and chosen, before they are asked for
const STRATEGY_NAMES = { clusters: "Clusters of maps", uncertainty: "Uncertainty", disagreement: "Explainers disagree", random: "Chance", marked: "Already marked" };
const HINTS = {
  images: "Paint over what gives the class away but should not, such as a stamp or a ruler. Rough marks will do. They spread to the other photos, where they show faintly.",
  texts: "Click a word, or drag across several. Click it again to unmark it.",
  table: "Tick the columns that the model must not rely on, and those that carry the same information.",
};
const MEASURES = {
  accuracy: ["Test accuracy", 1, () => "It falls if the shortcut helps on the test rows too."],
  reliance: ["Reliance on the marks", -1, (rows) => `Answers that change when the marked part is swapped, on ${rows}.`],
  counterfactual_accuracy: ["Counterfactual accuracy", 1, () => "Accuracy with the marked part swapped. As in reliance, the classes weigh equally."],
};
const ADVICE = {
  reduced: "Revise again, with more epochs or more marked rows.",
  remains: "Check the spread marks, mark more rows, and revise again.",
  damaged: "Roll back. Marks that cover what the model needs can cause this.",
};

let state = {}, queue = [], place = -1, current = null, turn = 0, selecting = null, timer;
const undone = [], done = [], answers = new Map();

function complain(error) {
  Object.assign($("error"), { textContent: error?.message ?? "", hidden: !error });
}

// Rows and explanations never change, so each is asked for once.
function cached(path) {
  if (!answers.has(path)) answers.set(path, api(path).catch((error) => (answers.delete(path), Promise.reject(error))));
  if (answers.size > 300) answers.delete(answers.keys().next().value);
  return answers.get(path);
}

async function explanation(row, model = state.model.number) {
  const found = await cached(`rows/${row}/explanation?${new URLSearchParams({ explainer: $("explainer").value, model })}`);
  return { ...found, weights: Int8Array.from(atob(found.weights), (byte) => byte.charCodeAt(0)) };
}

function verdict(row, { prediction, probability }) {
  return [h("b", { className: prediction === row.label ? "good" : "bad" }, prediction), ` (${Math.round(100 * probability)}%)`];
}

// Marking

const outbox = new Outbox(
  (status, error) => {
    const [textContent, className] = { saving: ["Saving…", "note"], saved: ["✓ Saved", "good"], failed: ["Not saved", "bad"] }[status];
    Object.assign($("saved"), { textContent, className });
    if (status !== "saving") complain(error);
    if (status === "saved") refresh();
  },
  (row, stored) => {
    if (current?.row.number !== row || outbox.waiting.length || editor.before) return;
    current.marks = new Marks(current.row.size, stored); // with whatever another tab has added
    drawMarks();
    suggest().catch(complain);
  },
);

const editor = {
  pen: 1,
  shape: "brush",
  before: null, // the row's marks at the start of a stroke
  base: null, // what the stroke is drawn on
  get size() { return Number($("size").value); },
  own: (unit) => current.marks.own[unit],
  draft(change) {
    if (!this.before) {
      this.before = current.marks.own.slice();
      // The eraser corrects the spread marks, and what it leaves is the person's. A pen starts afresh.
      this.base = this.pen === 0 && !current.marks.hasOwn ? current.marks.spread.slice() : this.before;
      current.marks.own.set(this.base);
      current.marks.spread.fill(0);
    }
    change(current.marks.own, this.base);
    current.view.showMarks(current.marks);
  },
  commit() {
    const before = this.before;
    this.before = null;
    if (!before) return;
    if (this.base !== before && this.base.some(Boolean) && !current.marks.hasOwn) leaveUnmarked();
    else change([[before, current.marks.own, false]]);
  },
};

// Each entry is a layer as it was and as it is to be, and whether it is the one for all rows.
function change(layers) {
  const edits = (flip) => layers.map(([a, b, forAll]) => difference(...(flip ? [b, a] : [a, b]), forAll)).filter((edit) => !isEmpty(edit));
  perform(edits(false), edits(true));
}

function perform(forward, backward) {
  if (!forward.length) return;
  done.push({ row: current.row.number, forward, backward });
  undone.length = 0;
  send(forward);
}

function send(edits) {
  current.marks.apply(edits);
  outbox.send(current.row.number, edits);
  drawMarks();
}

async function travel(from, to, direction) {
  if (!from.length || editor.before) return;
  const { row } = from.at(-1);
  if (row !== current?.row.number) {
    if (!queue.includes(row)) queue.splice(place + 1, 0, row);
    await show(queue.indexOf(row));
  }
  if (from.at(-1)?.row !== current?.row.number) return;
  to.push(from.pop());
  send(to.at(-1)[direction]);
}

// An edit that changes nothing records that the row was seen, and has nothing to mark.
function leaveUnmarked() {
  current.marks.spread.fill(0);
  send([{ for_all: false }]);
}

async function suggest() {
  const own = current;
  if (state.kind !== "images" || own.marks.hasOwn) return;
  await outbox.sent;
  const found = await api(`rows/${own.row.number}/spread`);
  if (own !== current || own.marks.hasOwn || editor.before) return;
  own.marks.spread = unpack(found, own.row.size);
  own.showsNothing = state.marked.length > 0 && !own.marks.spread.some(Boolean);
  [$("spread").hidden, $("spread-note").textContent] = [!found.note, found.note];
  drawMarks();
}

function next() {
  if (current?.showsNothing && !current.marks.hasOwn) leaveUnmarked();
  return show(place + 1);
}

function drawMarks() {
  const { marks, view, row } = current, nothing = new Uint8Array(row.size);
  const chip = (text, value, onclick) => h("button", { className: MARK_CLASSES[value], title: "Unmark in all rows", onclick }, text);
  const chips = [1, 2].flatMap((value) => {
    const kind = KINDS[value], without = marks.shared.map((own) => (own === value ? 0 : own));
    if (state.kind === "images") return marks.shared.includes(value) ? [chip("The faint area", value, () => change([[marks.shared, without, true]]))] : [];
    return marks.names[kind].map((name) => chip(name, value, () => perform([{ for_all: true, cleared: [name] }], [{ for_all: true, [kind]: [name] }])));
  });
  view.showMarks(marks);
  $("chips").replaceChildren(...chips);
  $("shared").hidden = !chips.length;
  $("clear").disabled = $("share").disabled = !marks.hasOwn;
  $("adopt").disabled = $("reject").disabled = !marks.spread.some(Boolean);
  $("adopt").onclick = () => {
    const spread = marks.spread;
    marks.spread = new Uint8Array(row.size);
    change([[marks.own, spread, false]]);
  };
  $("reject").onclick = leaveUnmarked;
  $("clear").onclick = () => change([[marks.own, nothing, false]]);
  $("share").onclick = () => change([[marks.shared, marks.shared.map((value, unit) => marks.own[unit] || value), true], [marks.own, nothing, false]]);
  [$("undo").disabled, $("redo").disabled] = [!done.length, !undone.length];
}

function choose(tool, value) {
  editor[tool] = tool === "pen" ? Number(value) : value;
  for (const button of document.querySelectorAll(`[data-${tool}]`)) button.ariaPressed = button.dataset[tool] === value;
}

// The queue

function wait(message) {
  [$("waiting").textContent, $("waiting").hidden, $("row").hidden] = [message, false, true];
}

function extend() {
  const strategy = $("strategy").value;
  const found = strategy === "marked" ? Promise.resolve(state.marked) : api("select", { strategy });
  const own = (selecting = found
    .then((rows) => selecting === own && queue.push(...rows.filter((row) => !queue.includes(row))))
    .catch(complain)
    .finally(() => {
      if (selecting === own) selecting = null;
      drawQueue();
    }));
  return own;
}

async function restart() {
  editor.commit();
  [queue, place, current] = [[], -1, null];
  turn++;
  drawQueue();
  wait("Choosing rows…");
  await extend();
  if (queue.length) await show(0);
  else if (!selecting) wait("There are no such rows.");
}

function drawQueue() {
  $("queue").replaceChildren(...queue.map((number, index) => {
    const className = state.marked.includes(number) ? "marked" : "";
    const button = h("button", { className, ariaCurrent: index === place, onclick: () => show(index).catch(complain) });
    cached(`rows/${number}`).then((row) => {
      if (row.picture) button.append(h("img", { src: row.picture, alt: "" }));
      button.append(h("span", {}, row.words?.slice(0, 12).map((word, unit) => row.gaps[unit] + word).join("") ?? row.name));
      if (index === place) button.scrollIntoView({ block: "nearest" });
    }, complain);
    return h("li", {}, button);
  }));
  $("previous").disabled = place <= 0;
}

async function show(index) {
  if (index >= queue.length) await (selecting ?? extend());
  if (index < 0 || index >= queue.length) return;
  editor.commit();
  const own = ++turn, number = queue[(place = index)];
  const unsent = () => outbox.waiting.filter((entry) => entry.row === number).flatMap((entry) => entry.edits);
  const pending = unsent();
  const [row, stored] = await Promise.all([cached(`rows/${number}`), api(`rows/${number}/marks`)]);
  if (own !== turn) return;
  editor.commit();
  current = { row, marks: new Marks(row.size, stored), view: VIEWS[state.kind](row, editor) };
  current.marks.apply([...pending, ...unsent()]);
  $("name").textContent = $("name").title = row.name;
  $("stage").replaceChildren(current.view.node);
  [$("waiting").hidden, $("row").hidden] = [true, false];
  drawMarks();
  drawQueue();
  suggest().catch(complain);
  await explain();
  if (own !== turn) return;
  for (const coming of queue.slice(index + 1, index + 1 + AHEAD)) explanation(coming).catch(() => {});
  if (queue.length - index <= STOCK && !selecting) extend();
}

async function explain() {
  if (!current) return;
  const { row, view } = current, asked = (current.asked = explanation(row.number));
  const label = ["Labelled ", h("b", {}, row.label)];
  $("answer").replaceChildren(...label, " · explaining…");
  view.showWeights(null);
  const found = await asked;
  if (current?.asked !== asked) return;
  $("answer").replaceChildren(...label, " · the model says ", ...verdict(row, found));
  view.showWeights(found.weights);
  $("against").hidden = !found.weights.some((weight) => weight < 0);
  $("for").textContent = $("against").hidden ? "counts most" : "speaks for the answer";
}

// Revising

function turnTo(page) {
  for (const name of ["marking", "result"]) [$(name).hidden, $(`show-${name}`).ariaPressed] = [name !== page, name === page];
  if (page === "result") drawResult().catch(complain);
}

async function drawResult() {
  const model = state.model;
  $("result-title").textContent = `Model ${model.number}: model ${model.parent}, revised with ${count(model.annotations, "annotation")}`;
  $("path").textContent = state.path;
  $("scores").replaceChildren(...Object.keys(model.before).map((name) => {
    const [title, sign, note] = MEASURES[name], [before, after] = [model.before[name], model.after[name]];
    const className = Math.abs(after - before) < 0.005 ? "" : sign * (after - before) > 0 ? "good" : "bad";
    const figures = h("p", { className: "change" }, `${percent(before)} → `, h("b", { className }, percent(after)));
    return h("div", { id: name }, h("h3", {}, title), figures, h("p", { className: "note" }, note(model.measured_on)));
  }));
  [$("verdict").className, $("summary").textContent, $("advice").textContent] = [model.verdict, model.summary, ADVICE[model.verdict] ?? ""];
  const gallery = h("div", { id: "gallery", className: state.kind }, ...["Row", "Before", "After"].map((title) => h("h3", {}, title)));
  $("gallery").replaceWith(gallery);
  const marked = [...queue.filter((row) => state.marked.includes(row)), ...state.marked];
  for (const number of [...new Set([...marked, ...queue])].slice(0, state.kind === "images" ? 7 : 3)) {
    const [row, stored] = await Promise.all([cached(`rows/${number}`), api(`rows/${number}/marks`)]);
    const figure = (caption, view) => {
      view?.showMarks(new Marks(row.size, stored));
      gallery.append(h("figure", {}, h("figcaption", { title: row.name }, ...caption), view?.node ?? row.name));
      return view;
    };
    figure(["labelled ", h("b", {}, row.label)], row.picture && picture(row, false));
    for (const found of [await explanation(number, model.parent), await explanation(number, model.number)]) {
      figure(["says ", ...verdict(row, found)], VIEWS[state.kind](row)).showWeights(found.weights);
    }
  }
}

// Another tab may have marked, revised or rolled back, so the state is always the server's.
async function refresh() {
  const earlier = state;
  try {
    state = await api("state");
  } catch (error) {
    return complain(error);
  } finally {
    clearTimeout(timer);
    timer = setTimeout(refresh, state.job ? 250 : 2000);
  }
  const { model, job } = state;
  if (!earlier.kind) setUp();
  if (state.error && (earlier.job || state.error !== earlier.error)) complain({ message: state.error });
  [$("job").hidden, $("idle").hidden, $("job-name").textContent, $("progress").value] = [!job, !!job, job, state.progress];
  $("model").textContent = model ? `${count(state.marked.length, "row")} marked · model ${model.number} · ${percent(model.after.accuracy)} on the test rows` : "";
  $("revise").disabled = false;
  $("revise").firstChild.textContent = model ? "Revise " : "Train ";
  $("show-result").disabled = (model?.parent ?? null) === null;
  $("tools").inert = $("more").disabled = $("strategy").disabled = !model;
  if (String(state.marked) !== String(earlier.marked)) drawQueue();
  if (!model) return wait(job ? `${job}…` : "There is no model yet. Press Train.");
  if (!earlier.model) return restart().catch(complain);
  if (model.number === earlier.model.number) return;
  explain().catch(complain);
  const isNew = model.number > earlier.model.number;
  if (!isNew || !editor.before) turnTo(isNew ? "result" : "marking");
}

function setUp() {
  const options = (id, names, titles = {}) => $(id).replaceChildren(...names.map((name) => new Option(titles[name] ?? name.replaceAll("_", " "), name)));
  options("strategy", [...state.strategies, "marked"], STRATEGY_NAMES);
  options("explainer", state.explainers);
  document.title = `${state.title} · xilskorch`;
  [$("title").textContent, $("epochs").value, $("hint").textContent] = [state.title, state.epochs, HINTS[state.kind]];
  [$("shapes").hidden, $("pens").hidden] = [state.kind !== "images", state.kind === "table"];
  choose("pen", "1");
  choose("shape", "brush");
}

async function command(path, body = {}) {
  await outbox.sent;
  complain(null);
  await api(path, body);
  state.job ??= path; // so that an error is shown even if the job ends at once
  await refresh();
}

const ACTIONS = {
  next,
  previous: () => show(place - 1),
  more: () => selecting ?? extend(),
  undo: () => travel(done, undone, "backward"),
  redo: () => travel(undone, done, "forward"),
  revise: () => command("revise", { epochs: Number($("epochs").value) }),
  stop: () => command("stop"),
  "roll-back": () => command("roll-back"),
  "go-on": async () => turnTo("marking"),
  "show-marking": async () => turnTo("marking"),
  "show-result": async () => turnTo("result"),
};
for (const [id, action] of Object.entries(ACTIONS)) $(id).onclick = () => action().catch(complain);
for (const [id, action] of [["strategy", restart], ["explainer", explain]]) {
  $(id).onchange = () => {
    $(id).blur(); // the arrow keys move between rows again
    action().catch(complain);
  };
}
for (const tool of ["pen", "shape"]) {
  for (const button of document.querySelectorAll(`[data-${tool}]`)) button.onclick = () => choose(tool, button.dataset[tool]);
}

const KEYS = {
  arrowright: "#next", n: "#next", arrowleft: "#previous", p: "#previous", z: "#undo", y: "#redo", c: "#clear", a: "#share", v: "#revise",
  s: "#adopt", 0: "#reject",
  1: "[data-pen='1']", 2: "[data-pen='2']", e: "[data-pen='0']", b: "[data-shape=brush]", r: "[data-shape=box]",
};
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), isTyping = event.target.matches("select, input:not([type=checkbox], [type=range])");
  const isChord = (event.ctrlKey || event.metaKey || event.altKey) && !"zy[]".includes(key);
  if (isTyping || isChord || editor.before || $("marking").hidden || (key === "v" && state.job)) return;
  if (key === "[" || key === "]") $("size").stepUp(key === "]" ? 1 : -1);
  else if (key === "x") {
    $("explainer").selectedIndex = ($("explainer").selectedIndex + 1) % state.explainers.length;
    $("explainer").onchange();
  } else if (Object.hasOwn(KEYS, key)) document.querySelector(KEYS[key === "z" && event.shiftKey ? "y" : key]).click();
  else return;
  event.preventDefault();
});

refresh();
