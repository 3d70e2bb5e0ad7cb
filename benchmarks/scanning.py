"""What `scan` finds on the planted suite, and what accepting the true shortcut gains beside true masks on all rows.

A suspect is the true shortcut if it covers half of that, and at most a third of the rest or is the background.
"""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
from common import arguments
from sklearn.metrics import get_scorer
from tasks import MOVING, TASKS, square_in_border

from xilskorch import Words, scan

SHARE = "share of the gain"
SUITE = {name: replace(task, annotated_share=1) for name, task in (TASKS | MOVING).items() if name != "spike"}
SUITE["c"] = replace(SUITE["c"], mark=square_in_border)  # the squares themselves, and not the whole border


def is_true(suspect, X, masks):
    if isinstance(masks, Words):
        return suspect.kind == "words" and bool({*suspect.masks.words} & {*masks.words})
    if suspect.kind == "property":
        return False
    found, truth = np.broadcast_arrays(np.asarray(suspect.masks_for(X[:500])), masks[:500])
    return found[truth].mean() >= 0.5 and (found[~truth].mean() <= 1 / 3 or truth.mean() > 0.25)


def rank_of(suspects, X, masks):
    return next((rank for rank, suspect in enumerate(suspects, 1) if is_true(suspect, X, masks)), None)


def measured(task, seed, judged_on):
    data = task.data(seed)
    (X, y, masks), fair = data["train"], data["fair_train"]
    plain = task.net(seed).fit(X, y)
    start = time.perf_counter()
    suspects = scan(plain, X, y)
    record = {"seconds": time.perf_counter() - start, "two epochs": 2 * np.mean(plain.history[:, "dur"])}
    record |= {
        "rank": rank_of(suspects, X, masks),
        "harmless rank": rank_of(scan(None, fair.X, fair.y), fair.X, fair.masks),
    }

    def score(net):
        return 100 * get_scorer(task.scoring)(net, data[judged_on].X, data[judged_on].y)

    accepted = suspects[record["rank"] - 1].masks if record["rank"] else None
    if isinstance(accepted, Words) and accepted.spans([*X]) == masks.spans([*X]):  # both revisions would be the same
        return record | {"plain": score(plain), SHARE: 100}
    revised = {
        name: task.net(seed, module=plain.module_).fit(X, y, own)
        for name, own in (("true", masks), ("accepted", accepted))
    }
    return record | {"plain": score(plain), **{name: score(net) for name, net in revised.items()}}


if __name__ == "__main__":
    options, records = arguments(__doc__, SUITE), []
    for seed in options.seeds:
        for name in options.parts:
            task = SUITE[name].on(options.device)
            records.append({"task": name, "seed": seed, **measured(task, seed, options.judged_on)})
            print(records[-1], flush=True)
    table = pd.DataFrame(records).groupby("task", sort=False).mean().drop(columns="seed")
    table = table.reindex(columns=[*dict.fromkeys([*table, "true", "accepted", SHARE])])
    table[SHARE] = table[SHARE].fillna(100 * (table.accepted - table.plain) / (table.true - table.plain))
    print(table.to_markdown(floatfmt=".1f"))
