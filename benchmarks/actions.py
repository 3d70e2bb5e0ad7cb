"""Biased Action Recognition, where marks cannot help much: is the revised model as good as the one it started from?"""

from functools import partial

from actions_data import backgrounds, load
from common import arguments, report
from tasks import quietly_pretrained

from xilskorch import XILClassifier

SCHEDULE = {"max_epochs": 2, "batch_size": 32, "verbose": 0}
REVISIONS = {
    "trained_on": {"xil": []},
    "revised": {},
    "revised_with_dinov2": {"spread": "facebook/dinov2-small"},
}

options, records = arguments(__doc__, REVISIONS), []
train, judged = load(options.validation)
for seed in options.seeds:
    resnet = partial(quietly_pretrained, "microsoft/resnet-18", 6)
    nets = {"plain": XILClassifier(resnet, random_state=seed, **SCHEDULE).fit(train.X, train.y)}
    for name in options.parts:
        net = XILClassifier(nets["plain"].module_, random_state=seed, **SCHEDULE, **REVISIONS[name])
        nets[name] = net.fit(train.X, train.y, backgrounds(train))
    for name, net in nets.items():
        records.append({"training": name, "seed": seed, "accuracy": net.score(judged.X, judged.y)})
        print(records[-1], *net.spread_.values(), flush=True)
report(records, "training")
