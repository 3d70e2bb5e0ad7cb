// Talking to the server, and a row's marks: for each unit 0 (none), 1 (must not matter) or 2 (should matter).

const KINDS = ["cleared", "masks", "reward_masks"];
const token = new URLSearchParams(location.search).get("token");

async function api(path, body) {
  const headers = { "X-Token": token, "Content-Type": "application/json" };
  const options = body === undefined ? { headers } : { headers, method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("The server does not answer. If it has ended, start it again and open the new address.");
  });
  const result = await response.json().catch(() => ({}));
  if (response.ok) return result;
  const message = typeof result.detail === "string" ? result.detail : result.detail?.[0]?.msg;
  throw Object.assign(new Error(message ?? "The server failed. Its terminal has the cause."), { status: response.status });
}

function unpack(runs, size) {
  const layer = new Uint8Array(size);
  for (const value of [1, 2]) for (const [start, end] of runs[KINDS[value]]) layer.fill(value, start, end);
  return layer;
}

// The edit that turns one layer into another.
function difference(before, after, forAll) {
  const edit = { for_all: forAll, cleared: [], masks: [], reward_masks: [] };
  after.forEach((value, unit) => {
    if (value === before[unit]) return;
    const runs = edit[KINDS[value]];
    if (runs.at(-1)?.[1] === unit) runs.at(-1)[1]++;
    else runs.push([unit, unit + 1]);
  });
  return edit;
}

const isEmpty = (edit) => !KINDS.some((kind) => edit[kind]?.length);

class Marks {
  constructor(size, stored) {
    for (const layer of ["given", "shared", "own"]) this[layer] = unpack(stored[layer], size);
    this.names = stored.names;
    this.spread = new Uint8Array(size); // what other rows' marks suggest, for a row that has none of its own
  }

  get hasOwn() {
    return this.own.some(Boolean);
  }

  at(unit) {
    return this.own[unit] || this.shared[unit] || this.given[unit] || this.spread[unit];
  }

  apply(edits) {
    for (const edit of edits) {
      const layer = edit.for_all ? this.shared : this.own;
      KINDS.forEach((kind, value) => edit[kind]?.filter(Array.isArray).forEach((run) => layer.fill(value, ...run)));
    }
  }
}

// Sends edits in order, and tries again until the server has written them or has refused them.
class Outbox {
  waiting = [];

  constructor(onStatus, onStored) {
    Object.assign(this, { onStatus, onStored });
    this.sent = Promise.resolve();
    addEventListener("beforeunload", (event) => this.waiting.length && event.preventDefault());
  }

  send(row, edits) {
    this.waiting.push({ row, edits });
    if (this.waiting.length === 1) this.sent = this.drain();
  }

  async drain() {
    this.onStatus("saving");
    let refusal;
    while (this.waiting.length) {
      const { row, edits } = this.waiting[0];
      try {
        const stored = await api(`rows/${row}/marks`, edits);
        this.waiting.shift();
        this.onStored(row, stored);
      } catch (error) {
        this.onStatus("failed", error);
        if ([400, 413, 422].includes(error.status)) [refusal] = [error, this.waiting.shift()];
        else await new Promise((resolve) => setTimeout(resolve, 1500));
      }
    }
    this.onStatus(refusal ? "failed" : "saved", refusal);
  }
}
