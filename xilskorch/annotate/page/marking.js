// The row on the stage, and the tools that mark it.

const MOST_ZOOM = 8;
const HINTS = {
  images: "Paint over what gives the class away but should not, such as a stamp or a ruler. Rough marks will do. They spread to the other photos, where they show faintly.",
  texts: "Click a word, or drag across a phrase. Click it again to unmark it.",
  table: "Tick the columns that the model must not rely on, and those that carry the same information.",
};
const TEST_HINT = "This is a test row. Its marks are never trained on: they serve only to prove a fix.";

let current = null; // the row, its marks and its view
let turn = 0; // it counts the rows that were asked for, so that a late answer is dropped
const done = [], undone = [];

const outbox = new Outbox(
  (status, error) => {
    const [textContent, className] = { saving: ["Saving…", "note"], saved: ["✓ Saved", "good"], failed: ["Not saved", "bad"] }[status];
    Object.assign($("saved"), { textContent, className });
    if (status !== "saving") tell(error?.topic ?? "saving", error?.message);
    if (status === "saved") refresh();
    else if (status === "failed" && !outbox.waiting.length) reloadMarks();
  },
  (row, stored) => current?.row.number === row && takeMarks(stored),
);

const editor = {
  pen: MUST_NOT,
  shape: "brush",
  zoom: 1,
  before: null, // the row's marks at the start of a stroke
  base: null, // what the stroke is drawn on
  get size() { return Number($("size").value); },
  shown: (unit) => current.marks.at(unit),
  draft(change) {
    const { marks, view } = current;
    if (!this.before) {
      this.before = marks.own.slice();
      // The eraser corrects the spread marks, and what it leaves is the person's. A pen starts afresh.
      this.base = this.pen === ERASED && !marks.hasOwn ? marks.spread.slice() : this.before;
      marks.own.set(this.base);
      marks.spread.fill(NONE);
    }
    change(marks.own, this.base);
    marks.own.forEach((value, unit) => {
      if (value === ERASED && !marks.inherited(unit)) marks.own[unit] = NONE;
    });
    view.showMarks(marks);
  },
  commit() {
    const before = this.before;
    this.before = null;
    if (!before) return;
    if (this.base !== before && this.base.some(Boolean) && !current.marks.hasOwn) leaveUnmarked();
    else change([[before, current.marks.own, false]]);
  },
};

function chooseTool(tool, value) {
  editor[tool] = tool === "pen" ? Number(value) : value;
  for (const button of document.querySelectorAll(`[data-${tool}]`)) button.ariaPressed = button.dataset[tool] === value;
}

function zoomBy(factor) {
  editor.zoom = Math.min(Math.max(editor.zoom * factor, 1), MOST_ZOOM);
  $("zoom").textContent = `${editor.zoom}×`;
  $("zoom-out").disabled = editor.zoom === 1;
  $("zoom-in").disabled = editor.zoom === MOST_ZOOM;
  current?.view.showZoom?.();
}

// Changing marks

// Each entry is a layer as it was and as it is to be, and whether it is the one for all rows.
function change(layers) {
  const forward = layers.map(([before, after, forAll]) => difference(before, after, forAll));
  const backward = layers.map(([before, after, forAll]) => difference(after, before, forAll));
  perform(...[forward, backward].map((edits) => edits.filter((edit) => !isEmpty(edit))));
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
  if (from.at(-1).row !== current?.row.number) await jumpTo(from.at(-1).row);
  if (!from.length || from.at(-1).row !== current?.row.number) return;
  to.push(from.pop());
  send(to.at(-1)[direction]);
}

// An edit that changes nothing records that the row was seen, and has nothing to mark.
function leaveUnmarked() {
  current.marks.spread.fill(NONE);
  send([{ for_all: false }]);
}

function adoptSpread() {
  const { marks, row } = current, spread = marks.spread;
  marks.spread = new Uint8Array(row.size);
  change([[marks.own, spread, false]]);
}

function clearRow() {
  change([[current.marks.own, new Uint8Array(current.row.size), false]]);
}

function applyToAll() {
  const { marks } = current, isMark = (value) => value === MUST_NOT || value === SHOULD;
  // A phrase goes whole, also if one of its words is marked in all rows already.
  const shared = state.kind === "texts" ? new Uint8Array(marks.own.length) : marks.shared;
  const widened = shared.map((value, unit) => (isMark(marks.own[unit]) ? marks.own[unit] : value));
  change([[shared, widened, true], [marks.own, marks.own.map((value) => (isMark(value) ? NONE : value)), false]]);
}

// Showing a row

async function showRow(number) {
  editor.commit();
  const own = ++turn;
  const unsent = () => outbox.waiting.filter((entry) => entry.row === number).flatMap((entry) => entry.edits);
  const pending = unsent();
  const [row, stored] = await Promise.all([cached(`rows/${number}`), api(`rows/${number}/marks`)]);
  if (own !== turn) return false;
  editor.commit();
  current = { row, marks: new Marks(row.size, stored), view: VIEWS[state.kind](row, editor) };
  current.marks.apply([...pending, ...unsent()]);
  tell("saving", outbox.waiting.length ? messages.get("saving") : undefined);
  $("name").textContent = $("name").title = row.name;
  $("hint").textContent = row.is_test ? TEST_HINT : HINTS[state.kind];
  $("stage").replaceChildren(current.view.node);
  [$("waiting").hidden, $("row").hidden] = [true, false];
  drawFileNote(stored.note);
  drawMarks();
  attempt("spreading", suggest);
  return true;
}

function showNoRow(message) {
  editor.commit();
  current = null;
  turn++;
  [$("waiting").textContent, $("waiting").hidden, $("row").hidden] = [message, false, true];
}

// With whatever another tab has added.
function takeMarks(stored) {
  if (outbox.waiting.length || editor.before) return;
  current.marks = new Marks(current.row.size, stored);
  drawFileNote(stored.note);
  drawMarks();
  attempt("spreading", suggest);
}

function reloadMarks() {
  const own = current;
  return own && attempt("row", async () => {
    const stored = await api(`rows/${own.row.number}/marks`);
    if (own === current) takeMarks(stored);
  });
}

async function suggest() {
  const own = current;
  if (state.kind !== "images" || own.marks.hasOwn) return;
  await outbox.sent;
  const found = await api(`rows/${own.row.number}/spread`);
  if (own !== current || own.marks.hasOwn || editor.before) return;
  own.marks.spread = unpack(found, own.row.size);
  own.showsNothing = found.spreads && !own.row.is_test && !own.marks.spread.some(Boolean);
  [$("spread").hidden, $("spread-note").textContent] = [!found.note, found.note];
  drawMarks();
}

async function explain() {
  if (!current) return;
  const { row, view } = current, asked = (current.asked = explanation(row.number));
  const label = [row.is_test ? "A test row, labelled " : "Labelled ", h("b", {}, row.label)];
  $("answer").replaceChildren(...label, " · explaining…");
  view.showWeights(null);
  const found = await asked;
  if (current?.asked !== asked) return;
  $("answer").replaceChildren(...label, " · the model says ", ...saying(row, found));
  view.showWeights(found.weights);
  $("against").hidden = !found.weights.some((weight) => weight < 0);
  $("for").textContent = $("against").hidden ? "counts most" : "speaks for the answer";
}

function drawFileNote(note) {
  [$("file-note").hidden, $("file-note-text").textContent] = [!note, note];
}

function drawMarks() {
  const { marks, view, row } = current, chips = [MUST_NOT, SHOULD].flatMap(chipsOf);
  view.showMarks(marks);
  $("chips").replaceChildren(...chips);
  $("shared").hidden = !chips.length;
  $("clear").disabled = !marks.hasOwn;
  $("share").disabled = !marks.hasOwn || row.is_test;
  $("adopt").disabled = $("reject").disabled = !marks.spread.some(Boolean);
  [$("undo").disabled, $("redo").disabled] = [!done.length, !undone.length];
}

// One button for each thing that is marked in all rows, which unmarks it.
function chipsOf(value) {
  const { marks } = current, field = FIELDS[value];
  const chip = (text, onclick) => h("button", { className: MARK_CLASSES[value], title: "Unmark in all rows", onclick }, text);
  if (state.kind !== "images") {
    const unmark = (name) => perform([{ for_all: true, cleared: [name] }], [{ for_all: true, [field]: [name] }]);
    return marks.names[field].map((name) => chip(name, () => unmark(name)));
  }
  const without = marks.shared.map((own) => (own === value ? NONE : own));
  return marks.shared.includes(value) ? [chip("The faint area", () => change([[marks.shared, without, true]]))] : [];
}
