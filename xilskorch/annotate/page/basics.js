// What all parts of the page use: elements, the server, its latest state, and messages.
// Users' text only ever becomes text nodes.

const $ = (id) => document.getElementById(id);
const percent = (share) => (share === undefined ? "…" : `${(100 * share).toFixed(1)}%`);
const count = (n, thing) => `${n} ${thing}${n === 1 ? "" : "s"}`;
const token = new URLSearchParams(location.search).get("token");
const MOST_CACHED = 300;

let state = {};

function h(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function api(path, body) {
  const headers = { "X-Token": token, "X-Generation": state.generation, "Content-Type": "application/json" };
  const options = body === undefined ? { headers } : { headers, method: "POST", body: JSON.stringify(body) };
  const fail = () => {
    const message = "The server does not answer. If it has ended, start it again and open the new address.";
    throw Object.assign(new Error(message), { topic: "network" });
  };
  const response = await fetch(`/api/${path}`, options).catch(fail);
  const result = await response.json().catch(response.ok ? fail : () => ({}));
  if (response.ok) return result;
  const [problem] = Array.isArray(result.detail) ? result.detail : [];
  const message = problem ? `${problem.loc.at(-1)}: ${problem.msg}.` : result.detail;
  const facts = { status: response.status, topic: response.status === 409 ? "busy" : undefined };
  throw Object.assign(new Error(message ?? "The server failed. Its terminal has the cause."), facts);
}

// Rows and explanations never change, so each is asked for once.
const cache = new Map();

function cached(path) {
  if (!cache.has(path)) {
    const answer = api(path);
    answer.catch(() => cache.delete(path));
    cache.set(path, answer);
  }
  const answer = cache.get(path);
  if (cache.size > MOST_CACHED) cache.delete(cache.keys().next().value);
  return answer;
}

async function explanation(row, model = state.model.number) {
  const found = await cached(`rows/${row}/explanation?${new URLSearchParams({ explainer: $("explainer").value, model })}`);
  return { ...found, weights: Int8Array.from(atob(found.weights), (byte) => byte.charCodeAt(0)) };
}

function saying(row, { prediction, probability }) {
  const className = state.task === "regression" ? "" : prediction === row.label ? "good" : "bad";
  return [h("b", { className }, prediction), probability === null ? "" : ` (${Math.round(100 * probability)}%)`];
}

// Each topic has one message at most, which goes when that thing next works.
const messages = new Map();

function tell(topic, message) {
  if (messages.get(topic) === message) return;
  if (message) messages.set(topic, message);
  else messages.delete(topic);
  $("error").replaceChildren(...[...new Set(messages.values())].map((text) => h("p", {}, text)));
  $("error").hidden = !messages.size;
}

async function attempt(topic, work) {
  try {
    const result = await work();
    tell(topic, undefined);
    return result;
  } catch (error) {
    tell(error.topic ?? topic, error.message);
  }
}

// What a reload returns to. It holds for one start of the server, and one reading of its files.
const memory = {
  key: (name) => `${token}/${state.generation}/${name}`,
  get: (name) => JSON.parse(sessionStorage.getItem(memory.key(name))),
  set: (name, value) => sessionStorage.setItem(memory.key(name), JSON.stringify(value)),
};
