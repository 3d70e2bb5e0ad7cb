"""Shortcuts that move: ten marks against marks on all rows, each revising a plainly trained model."""

import numpy as np
from common import arguments, report
from tasks import MOVING

from xilskorch import compare

options = arguments(__doc__, MOVING)
for name in options.parts:
    task, records = MOVING[name].on(options.device), []
    for seed in options.seeds:
        data = task.data(seed)
        (X, y, masks), judged = data["train"], data[options.judged_on]
        ten = {int(row): masks[row] for row in np.random.default_rng(seed).choice(len(y), 10, replace=False)}
        plain = task.net(seed).fit(X, y)
        nets = {
            "plain": plain,
            "ten marks, not spread": task.net(seed, module=plain.module_, spread=False).fit(X, y, ten),
            "ten marks": task.net(seed, module=plain.module_).fit(X, y, ten),
            "all marked": task.net(seed, module=plain.module_).fit(X, y, masks),
        }
        for model, net in nets.items():
            accuracy, summary = net.score(judged.X, judged.y), compare(plain, net, *data["valid"]).attrs["summary"]
            records.append({"model": model, "seed": seed, "accuracy": accuracy})
            helped = task.helped_by_the_mark(net, data)
            print(f"  {model}, seed {seed}: the mark gives {helped:.1%}. {summary}", flush=True)
    mean = {model: np.mean([r["accuracy"] for r in records if r["model"] == model]) for model in nets}
    share = (mean["ten marks"] - mean["plain"]) / (mean["all marked"] - mean["plain"])
    print(f"{name}: {task.title}. Ten marks give {share:.1%} of the gain.")
    report(records, "model")
