// The list of rows, with its search and filters.

const AHEAD = 4, STOCK = 12; // rows that are explained, and chosen, before they are asked for
const FILTERS = ["words", "part", "label", "only", "strategy"];
const STRATEGY_NAMES = { clusters: "By clusters of maps", uncertainty: "By uncertainty", disagreement: "Where explainers disagree", random: "By chance" };

let queue = [], place = -1, total = 0;
let extending = null; // the request for more rows, while there is one

function setUpFilters() {
  const strategies = state.strategies.map((name) => new Option(STRATEGY_NAMES[name], name));
  $("strategy").replaceChildren(...strategies, new Option("In the files' order", ""));
  $("label").replaceChildren(new Option("Any class", ""), ...state.labels.map((label) => new Option(label)));
  $("label").hidden = !state.labels.length;
}

function query() {
  const [words, part, , only, strategy] = FILTERS.map((id) => $(id).value);
  const label = state.labels[$("label").selectedIndex - 1] ?? null;
  $("strategy").disabled = Boolean(words.trim() || only) || part === "test" || label !== null;
  return { words, part, label, only: only || null, strategy: strategy || null, listed: queue };
}

function extend() {
  const own = (extending = attempt("listing", async () => {
    const found = await api("find", query());
    if (extending !== own) return;
    queue.push(...found.rows.filter((row) => !queue.includes(row)));
    total = found.total;
  }).then(() => {
    if (extending === own) extending = null;
    drawQueue();
  }));
  return own;
}

async function restart() {
  [queue, place, total] = [[], -1, 0];
  showNoRow("Choosing rows…");
  drawQueue();
  await extend();
  if (queue.length && place < 0) await show(0);
  else if (!queue.length && !extending) showNoRow("There are no such rows.");
}

// After a reload the list and the row are as they were.
function resume() {
  const kept = memory.get("queue");
  if (!kept?.queue.length) return restart();
  for (const id of FILTERS) $(id).value = kept.filters[id];
  [queue, total] = [kept.queue, kept.total];
  query();
  return show(Math.max(kept.place, 0));
}

async function show(index) {
  if (index >= queue.length) await (extending ?? extend());
  if (index < 0 || index >= queue.length) return;
  place = index;
  if (!(await showRow(queue[index]))) return;
  drawQueue();
  await explain();
  if (place !== index) return;
  for (const coming of queue.slice(index + 1, index + 1 + AHEAD)) explanation(coming).catch(() => {});
  if (queue.length - index <= STOCK && queue.length < total && !extending) extend();
}

function jumpTo(row) {
  if (!queue.includes(row)) queue.splice(place + 1, 0, row);
  return show(queue.indexOf(row));
}

function next() {
  if (current?.showsNothing && !current.marks.hasOwn) leaveUnmarked();
  return show(place + 1);
}

function drawQueue() {
  $("queue").replaceChildren(...queue.map((number, index) => {
    const className = state.marked.includes(number) ? "marked" : "";
    const button = h("button", { className, ariaCurrent: index === place, onclick: () => attempt("row", () => show(index)) });
    fillEntry(button, number).then(() => index === place && keepInView(button));
    return h("li", {}, button);
  }));
  $("total").textContent = extending && !queue.length ? "" : `${queue.length} of ${count(total, "row")}`;
  $("previous").disabled = place <= 0;
  $("more").disabled = queue.length >= total;
  memory.set("queue", { queue, place, total, filters: Object.fromEntries(FILTERS.map((id) => [id, $(id).value])) });
}

// A row's thumbnail and title are kept, so a long list asks for each once.
const entries = new Map();

async function fillEntry(button, number) {
  if (!entries.has(number)) entries.set(number, cached(`rows/${number}`).then(entryOf));
  try {
    button.append(...(await entries.get(number)));
  } catch {
    entries.delete(number);
    button.append(h("span", {}, `Row ${number}`));
  }
}

function entryOf(row) {
  const title = row.words?.slice(0, 12).map((word, unit) => row.gaps[unit] + word).join("") ?? row.name;
  return [...(row.picture ? [h("img", { src: row.picture, alt: "" })] : []), h("span", { title }, title)];
}

// Only the list scrolls. On a narrow screen the page would otherwise move away from the row.
function keepInView(button) {
  const list = $("queue"), [own, frame] = [button, list].map((node) => node.getBoundingClientRect());
  list.scrollTop += Math.min(own.top - frame.top, 0) + Math.max(own.bottom - frame.bottom, 0);
}
