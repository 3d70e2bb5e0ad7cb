"""Terms on a few drawn rows against terms on the whole batch, after equal epochs on DecoyFMNIST."""

from common import arguments, report
from tasks import TASKS

from xilskorch import reliance_score

COMBINATIONS = {"rrr": ["rrr"], "triple": ["rrr", "rrr_g", "rbr"]}

options, records, task = arguments(__doc__, COMBINATIONS), [], TASKS["a255"]
for seed in options.seeds:
    data = task.data(seed)
    X, y, masks = data[options.judged_on]
    for name in options.parts:
        for rows in ("auto", "all"):
            net = task.net(seed, xil=COMBINATIONS[name], feedback_batch_size=rows, max_epochs=2).fit(*data["train"])
            scores = {"accuracy": net.score(X, y), "reliance": reliance_score(net, X[:2000], masks[:2000])}
            records.append({"terms": name, "feedback_batch_size": rows, "seed": seed, **scores})
report(records, "terms", "feedback_batch_size")
