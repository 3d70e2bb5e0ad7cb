// The suspects of the current model, each with its evidence, examples and two answers.

const ANSWERS = { marked: ["Must not matter", "wrong"], fine: ["That is fine", "right-reason"] };
const WORDS_AROUND = 14;
const SUSPECTS_NOTE = "Each of these gives the label away. Whether that is legitimate is for you to say. Mark those that must not matter, correct single rows under Rows, and press Revise.";
const NOTHING = "Nothing simple gives the label away.", BY_HAND = "Under Rows you can see what the model looks at, and mark by hand.";
const PROPERTY_NOTE = "No mark can cover this. If it must not matter, prepare the rows of all classes in the same way.";

let suspects = null; // null until the current model is scanned

async function loadSuspects() {
  const asked = state, found = await api("suspects");
  if (asked.model?.number !== state.model?.number) return;
  suspects = found;
  drawSuspects();
  drawRescan();
}

function drawSuspects() {
  const known = new Set(suspects?.map((suspect) => suspect.key));
  const earlier = Object.keys(state.answers).filter((key) => suspects && !known.has(key));
  $("suspects-title").textContent = suspectsTitle();
  $("suspects-note").textContent = !suspects ? "" : suspects.length ? SUSPECTS_NOTE : `${state.scan_refusal || NOTHING} ${BY_HAND}`;
  $("cards").replaceChildren(...(suspects ?? []).map(card), ...earlier.map(earlierCard));
  drawAnswers();
}

function suspectsTitle() {
  if (state.scan_refusal) return "No scan";
  if (suspects) return `${suspects.length ? count(suspects.length, "suspect") : "No suspects"} for model ${state.model.number}`;
  if (state.job) return `${state.job}…`;
  return state.model ? "The scan was stopped. Under Models, Score again starts it." : "There is no model yet. Press Train.";
}

function card(suspect) {
  const offered = suspect.kind === "property" ? ["fine"] : Object.keys(ANSWERS);
  const evidence = h("p", { className: "evidence" },
    figure("Gives the label by itself", suspect.association, "On held-out rows. 0 is chance, and 1 is perfect."),
    figure("The model follows it", suspect.effect, "How much of the answer moves along when it is changed."));
  const examples = h("div", { className: `examples ${state.kind}` });
  attempt("examples", async () => examples.append(...(await Promise.all(suspect.examples.map(example))).flat()));
  const note = suspect.kind === "property" ? [h("p", { className: "note" }, PROPERTY_NOTE)] : [];
  return frameOf(suspect.key, suspect.name, offered, evidence, examples, ...note);
}

function earlierCard(key) {
  return frameOf(key, key, [state.answers[key]], h("p", { className: "note" }, "An earlier scan found this."));
}

function frameOf(key, name, offered, ...contents) {
  const buttons = offered.map((value) => {
    const [text, className] = ANSWERS[value];
    return h("button", { className, value, onclick: (event) => answer(key, value, event) }, text);
  });
  const node = h("article", { className: "card suspect" }, h("div", { className: "line" }, h("h2", {}, name), ...buttons), ...contents);
  node.dataset.key = key;
  return node;
}

function figure(text, value, title) {
  return h("span", { title }, `${text} `, h("progress", { value, role: "meter" }), " ", h("b", {}, value.toFixed(2)));
}

async function example({ row: number, masks }) {
  const row = await cached(`rows/${number}`), marks = new Marks(row.size, { own: { masks } });
  if (state.kind === "images") {
    const view = picture(row, false);
    view.showMarks(marks);
    return h("figure", {}, h("figcaption", { title: row.name }, row.label), view.node);
  }
  if (state.kind === "table") {
    const cells = row.columns.flatMap((name, unit) => (marks.at(unit) ? `${name} = ${row.values[unit] || "(empty)"}` : []));
    return [h("b", {}, row.label), h("span", {}, cells.join(", ") || row.name)];
  }
  const [first, last] = masks[0] ?? [0, 0], part = [Math.max(first - WORDS_AROUND, 0), last + WORDS_AROUND];
  const view = prose({ words: row.words.slice(...part), gaps: row.gaps.slice(...part) });
  marks.own = marks.own.slice(...part);
  view.showMarks(marks);
  return [h("b", {}, row.label), view.node];
}

function drawAnswers() {
  for (const node of $("cards").children) {
    const given = Object.hasOwn(state.answers, node.dataset.key) ? state.answers[node.dataset.key] : null;
    node.classList.toggle("fine", given === "fine");
    for (const button of node.querySelectorAll("button")) button.ariaPressed = button.value === given;
  }
}

// Pressing an answer again takes it back, but a double click does not.
async function answer(key, value, event) {
  if (event.detail > 1) return;
  const given = event.target.ariaPressed === "true" ? null : value;
  $("cards").inert = true;
  await outbox.sent;
  outbox.onStatus("saving");
  try {
    await api("suspects", { key, answer: given });
    outbox.onStatus("saved");
  } catch (error) {
    outbox.onStatus("failed", error);
  }
  await refresh();
  $("cards").inert = false;
}
