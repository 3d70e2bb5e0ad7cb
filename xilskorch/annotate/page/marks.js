// A row's marks as layers with one value for each unit, and their way to the server.

const NONE = 0, MUST_NOT = 1, SHOULD = 2, ERASED = 3; // what is erased hides the layers below
const FIELDS = ["cleared", "masks", "reward_masks", "erased"];

function unpack(runs, size) {
  const layer = new Uint8Array(size);
  for (const value of [MUST_NOT, SHOULD, ERASED]) {
    for (const [start, end] of runs[FIELDS[value]] ?? []) layer.fill(value, start, end);
  }
  return layer;
}

// The edit that turns one layer into another.
function difference(before, after, forAll) {
  const edit = { for_all: forAll, cleared: [], masks: [], reward_masks: [], erased: [] };
  after.forEach((value, unit) => {
    if (value === before[unit]) return;
    const runs = edit[FIELDS[value]];
    if (runs.at(-1)?.[1] === unit) runs.at(-1)[1]++;
    else runs.push([unit, unit + 1]);
  });
  return edit;
}

const isEmpty = (edit) => !FIELDS.some((kind) => edit[kind]?.length);

class Marks {
  constructor(size, stored) {
    for (const layer of ["given", "shared", "own"]) this[layer] = unpack(stored[layer] ?? {}, size);
    this.names = stored.names;
    this.spread = new Uint8Array(size); // what other rows' marks suggest, for a row that has none of its own
  }

  get hasOwn() {
    return this.own.some(Boolean);
  }

  inherited(unit) {
    return this.shared[unit] || this.given[unit];
  }

  at(unit) {
    return this.own[unit] === ERASED ? NONE : this.own[unit] || this.inherited(unit) || this.spread[unit];
  }

  apply(edits) {
    for (const edit of edits) {
      const layer = edit.for_all ? this.shared : this.own;
      FIELDS.forEach((kind, value) => edit[kind]?.filter(Array.isArray).forEach((run) => layer.fill(value, ...run)));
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
        if ([400, 404, 410, 413, 422].includes(error.status)) {
          refusal = error;
          this.waiting.shift();
        } else await new Promise((resolve) => setTimeout(resolve, 1500));
      }
    }
    this.onStatus(refusal ? "failed" : "saved", refusal);
  }
}
