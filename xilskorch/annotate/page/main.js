// The three sheets of the page, the server's state, and what each button and key does.

const SHEETS = ["suspects", "marking", "result"];
const TYPING_PAUSE = 250; // ms before a search starts

let poll, typing, asked = 0, answered = 0, isCommanding = false;

function turnTo(sheet) {
  for (const name of SHEETS) [$(name).hidden, $(`show-${name}`).ariaPressed] = [name !== sheet, name === sheet];
  memory.set("sheet", sheet);
  if (sheet === "result") attempt("gallery", drawGallery);
}

// Another tab may have marked, answered or revised, so the state is always the server's.
async function refresh() {
  const own = ++asked, found = await api("state").catch((error) => tell("network", error.message));
  clearTimeout(poll);
  poll = setTimeout(refresh, found?.job ? 250 : 2000);
  if (!found || own < answered) return;
  answered = own;
  if (state.kind && found.generation !== state.generation) return location.reload();
  const earlier = state, wasOffline = messages.has("network");
  state = found;
  tell("network", undefined);
  if (!earlier.kind) setUp();
  drawHeader();
  follow(earlier);
  if (wasOffline && state.model && earlier.model) recover();
}

function drawHeader() {
  const { model, job, changes, notes } = state;
  tell("job", state.error || undefined);
  if (!job) tell("busy", undefined);
  [$("job").hidden, $("idle").hidden, $("job-name").textContent, $("progress").value] = [!job, !!job, job, state.progress];
  $("model").textContent = model ? `${count(state.n_marked, "row")} marked · model ${model.number} · ${state.task === "regression" ? `R² ${percent(model.after.r2)}` : percent(model.after.accuracy)} on the test rows` : "";
  $("revise").disabled = false;
  $("revise").firstChild.textContent = model ? "Revise " : "Train ";
  $("show-result").disabled = $("tools").inert = $("filters").inert = !model;
  $("train-anew").disabled = $("score-again").disabled = $("read-again").disabled = !!job;
  $("changes").hidden = !changes.length;
  $("changes-text").textContent = `${changes.join(" ")} If you train anew, the earlier models are set aside, and your marks stay.`;
  [$("notes").hidden, $("notes").textContent] = [!notes.length, notes.join(" ")];
}

// Draw again what has changed since the `earlier` state.
function follow(earlier) {
  const changed = (...names) => names.some((name) => JSON.stringify(state[name]) !== JSON.stringify(earlier[name]));
  const { model } = state, isOther = model?.number !== earlier.model?.number;
  if (isOther) suspects = null;
  if (!suspects) [drawSuspects, drawRescan].forEach((draw) => draw());
  if (!model) return showNoRow(state.job ? `${state.job}…` : "There is no model yet. Press Train.");
  if (changed("models", "model")) drawModels();
  if (isOther || changed("scans")) attempt("suspects", loadSuspects);
  if (!earlier.model) return attempt("row", resume);
  if (changed("marked")) drawQueue();
  if (changed("answers")) [drawAnswers, drawRescan, reloadMarks].forEach((draw) => draw());
  if (!isOther) return;
  attempt("row", $("only").value === "wrong" ? restart : explain);
  const isNew = state.models.length > earlier.models.length;
  if (!$("result").hidden || (isNew && !editor.before)) turnTo("result");
}

// What failed while the server could not be reached is asked for again.
function recover() {
  attempt("suspects", loadSuspects);
  attempt("row", () => (queue.length ? show(Math.max(place, 0)) : restart()));
}

function setUp() {
  $("explainer").replaceChildren(...state.explainers.map((name) => new Option(name.replaceAll("_", " "), name)));
  document.title = `${state.title} · xilskorch`;
  [$("title").textContent, $("epochs").value] = [state.title, state.epochs];
  $("shapes").hidden = $("zooming").hidden = state.kind !== "images";
  $("pens").hidden = state.kind === "table";
  setUpFilters();
  chooseTool("pen", String(MUST_NOT));
  chooseTool("shape", "brush");
  zoomBy(1);
  turnTo((state.model && memory.get("sheet")) || "suspects");
}

// A second click, while the first is on its way, does nothing.
async function command(path, body = {}) {
  if (isCommanding) return;
  isCommanding = true;
  await outbox.sent;
  await attempt("command", () => api(path, body));
  await refresh();
  isCommanding = false;
}

function checkEpochs() {
  const isValid = $("epochs").validity.valid;
  tell("epochs", isValid ? undefined : "Epochs must be a whole number from 1 to 10,000.");
  return isValid;
}

const ACTIONS = {
  next,
  previous: () => show(place - 1),
  more: () => extending ?? extend(),
  undo: () => travel(done, undone, "backward"),
  redo: () => travel(undone, done, "forward"),
  clear: clearRow,
  share: applyToAll,
  adopt: adoptSpread,
  reject: leaveUnmarked,
  "zoom-in": () => zoomBy(2),
  "zoom-out": () => zoomBy(0.5),
  revise: () => checkEpochs() && command("revise", { epochs: Number($("epochs").value) }),
  stop: () => command("stop"),
  "train-anew": () => command("train-anew"),
  "read-again": () => command("read-again"),
  "score-again": () => command("score-again"),
  "go-on": () => turnTo("marking"),
  ...Object.fromEntries(SHEETS.map((sheet) => [`show-${sheet}`, () => turnTo(sheet)])),
};
const NEED_A_ROW = ["clear", "share", "adopt", "reject"];
const NO_DOUBLE_CLICK = ["revise", "stop"]; // each takes the other's place
for (const [id, action] of Object.entries(ACTIONS)) {
  $(id).onclick = (event) => {
    if ((NEED_A_ROW.includes(id) && !current) || (NO_DOUBLE_CLICK.includes(id) && event.detail > 1)) return;
    attempt("row", action);
  };
}
for (const id of ["explainer", "part", "label", "only", "strategy"]) {
  $(id).onchange = () => {
    $(id).blur(); // the arrow keys move between rows again
    attempt("row", id === "explainer" ? explain : restart);
  };
}
$("words").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => attempt("row", restart), TYPING_PAUSE);
};
$("words").onkeydown = (event) => event.key === "Enter" && $("words").blur();
$("epochs").oninput = () => messages.has("epochs") && checkEpochs();
for (const tool of ["pen", "shape"]) {
  for (const button of document.querySelectorAll(`[data-${tool}]`)) button.onclick = () => chooseTool(tool, button.dataset[tool]);
}

const KEYS = {
  arrowright: "#next", n: "#next", arrowleft: "#previous", p: "#previous",
  z: "#undo", y: "#redo", c: "#clear", a: "#share", s: "#adopt", 0: "#reject",
  1: "[data-pen='1']", 2: "[data-pen='2']", e: "[data-pen='3']", b: "[data-shape=brush]", r: "[data-shape=box]",
  "+": "#zoom-in", "=": "#zoom-in", "-": "#zoom-out",
};
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), isTyping = event.target.matches("select, input:not([type=checkbox], [type=range])");
  const isChord = (event.ctrlKey || event.metaKey || event.altKey) && !"zy[]".includes(key);
  if (isTyping || isChord || editor.before) return;
  if (key === "v" && !state.job) $("revise").click();
  else if ($("marking").hidden) return;
  else if (key === "[" || key === "]") $("size").stepUp(key === "]" ? 1 : -1);
  else if (key === "/") $("words").focus();
  else if (key === "x") {
    $("explainer").selectedIndex = ($("explainer").selectedIndex + 1) % state.explainers.length;
    $("explainer").onchange();
  } else if (Object.hasOwn(KEYS, key)) document.querySelector(KEYS[key === "z" && event.shiftKey ? "y" : key]).click();
  else return;
  event.preventDefault();
});

refresh();
