"""The shortcut suite: plain training, xil="auto" and the ceiling, which is the same training without the shortcut."""

import numpy as np
from common import arguments, report
from other_tasks import OTHER_TASKS
from sklearn.metrics import get_scorer, recall_score
from tasks import TASKS

from xilskorch import compare

MODELS = {"plain": ("train", []), "auto": ("train", "auto"), "ceiling": ("fair_train", [])}

options = arguments(__doc__, TASKS | OTHER_TASKS)
for name in options.parts:
    task, records = (TASKS | OTHER_TASKS)[name].on(options.device), []
    for seed in options.seeds:
        data = task.data(seed)
        valid, judged = data["valid"], data[options.judged_on]
        nets = {model: task.net(seed, xil=xil).fit(*data[part]) for model, (part, xil) in MODELS.items()}
        for model, net in nets.items():
            proof = compare(nets["plain"], net, *valid)
            scores = {
                "score": get_scorer(task.scoring)(net, judged.X, judged.y),
                "counterfactual": proof.after[f"counterfactual_{net.task.main_score}"],
                "reliance": proof.after["reliance"],
            }
            if task.kind == "classification":
                scores["worst class"] = recall_score(judged.y, net.predict(judged.X), average=None).min()
            records.append({"model": model, "seed": seed, **scores})
            helped = task.helped_by_the_mark(net, data)
            print(f"  {model}, seed {seed}: the mark gives {helped:.1%}. {proof.attrs['summary']}", flush=True)
    plain, auto, ceiling = (np.mean([r["score"] for r in records if r["model"] == model]) for model in MODELS)
    print(f"{name}: {task.title}. auto closes {(auto - plain) / (ceiling - plain):.1%} of the gap.")
    report(records, "model")
