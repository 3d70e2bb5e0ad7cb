// The current model with its verdict, and the list of all models.

const FOR_CLASSES = {
  accuracy: ["Test accuracy", 1, () => "It falls if the shortcut helps on the test rows too."],
  reliance: ["Reliance on the marks", -1, (rows) => `Answers that change when the marked part is swapped, on ${rows}.`],
  counterfactual_accuracy: ["Counterfactual accuracy", 1, () => "Accuracy with the marked part swapped. As in reliance, the classes weigh equally."],
};
const FOR_NUMBERS = {
  r2: ["Test R²", 1, FOR_CLASSES.accuracy[2]],
  reliance: ["Reliance on the marks", -1, (rows) => `How far predictions move when the marked part is swapped, as a share of their spread, on ${rows}.`],
  counterfactual_r2: ["Counterfactual R²", 1, () => "R² with the marked part swapped."],
};
const measures = () => (state.task === "regression" ? FOR_NUMBERS : FOR_CLASSES);
const ADVICE = {
  reduced: "Revise again, with more epochs or more marked rows.",
  remains: "Check the spread marks, mark more rows, and revise again.",
  damaged: "Go back to the model before. Marks that cover what the model needs can cause this.",
};
const MOST_IN_RESCAN = 6;

function drawModels() {
  const { model } = state, isRevised = model.parent !== null;
  const origin = isRevised ? `model ${model.parent}, revised with ${count(model.annotations, "annotation")}` : "trained without feedback";
  $("result-title").textContent = `Model ${model.number}: ${origin}`;
  $("path").textContent = model.path;
  $("verdict").hidden = $("scores").hidden = !isRevised;
  [$("verdict").className, $("summary").textContent, $("advice").textContent] = [model.verdict, model.summary, ADVICE[model.verdict] ?? ""];
  $("scores").replaceChildren(...Object.keys(model.before).map(scoreCard));
  const titles = ["Model", "Revised from", ...Object.values(measures()).map(([title]) => title), "Verdict", "", ""];
  $("models").replaceChildren(h("tr", {}, ...titles.map((title) => h("th", {}, title))), ...state.models.map(modelLine));
}

function scoreCard(name) {
  const { model } = state, [title, sign, note] = measures()[name], [before, after] = [model.before[name], model.after[name]];
  const className = Math.abs(after - before) < 0.005 ? "" : sign * (after - before) > 0 ? "good" : "bad";
  const figures = h("p", { className: "change" }, `${percent(before)} → `, h("b", { className }, percent(after)));
  return h("div", { id: name }, h("h3", {}, title), figures, h("p", { className: "note" }, note(model.measured_on)));
}

function modelLine({ number, parent, after, verdict }) {
  const isCurrent = number === state.model.number;
  const scores = Object.keys(measures()).map((name, place) => (name in after || place === 0 ? percent(after[name]) : ""));
  const use = h("button", { disabled: isCurrent, onclick: () => command(`models/${number}/choose`) }, isCurrent ? "In use" : "Use");
  const href = `/api/models/${number}/file?${new URLSearchParams({ token })}`;
  const cells = [number, parent ?? "", ...scores, parent === null ? "" : verdict, use, h("a", { className: "button", href, download: "" }, "Download")];
  return h("tr", { ariaCurrent: isCurrent }, ...cells.map((cell) => h("td", {}, cell)));
}

// What the model follows now, beside what the model before it did.
function drawRescan() {
  const line = ({ key, name, effect, effect_before: before }) => {
    const answer = Object.hasOwn(state.answers, key) ? ANSWERS[state.answers[key]][0].toLowerCase() : "not answered";
    return h("li", {}, `${name} (${answer}): `, before === null ? "" : `${before.toFixed(2)} → `, h("b", {}, effect.toFixed(2)));
  };
  const marked = suspects?.filter(({ key }) => state.answers[key] === "marked") ?? [];
  const shown = [...new Set([...marked, ...(suspects ?? []).slice(0, MOST_IN_RESCAN)])];
  const found = shown.length ? h("ul", {}, ...shown.map(line)) : h("p", { className: "note" }, suspectsTitle());
  $("rescan").replaceChildren(h("h3", {}, "How much this model follows each suspect"), found);
}

async function drawGallery() {
  const { model } = state, titles = ["Row", "Before", "After"].map((title) => h("h3", {}, title));
  const gallery = h("div", { id: "gallery", className: state.kind, hidden: model.parent === null }, ...titles);
  $("gallery").replaceWith(gallery);
  if (gallery.hidden) return;
  const { rows: marked } = await api("find", { only: "marked" });
  const accepted = suspects?.filter(({ key }) => state.answers[key] === "marked") ?? [];
  const examples = accepted.flatMap((suspect) => suspect.examples.map(({ row }) => row));
  const rows = new Set([...state.marked, ...examples, ...queue.filter((row) => marked.includes(row)), ...marked, ...queue]);
  for (const number of [...rows].slice(0, state.kind === "images" ? 7 : 3)) {
    gallery.append(...(await beforeAndAfter(number, model).catch(() => []))); // its file may be gone
  }
}

async function beforeAndAfter(number, model) {
  const [row, stored] = await Promise.all([cached(`rows/${number}`), api(`rows/${number}/marks`)]);
  const framed = (caption, view) => {
    view?.showMarks(new Marks(row.size, stored));
    return h("figure", {}, h("figcaption", { title: row.name }, ...caption), view?.node ?? row.name);
  };
  const figures = [framed(["labelled ", h("b", {}, row.label)], row.picture && picture(row, false))];
  for (const found of [await explanation(number, model.parent), await explanation(number, model.number)]) {
    const view = VIEWS[state.kind](row);
    figures.push(framed(["says ", ...saying(row, found)], view));
    view.showWeights(found.weights);
  }
  return figures;
}
