"""Accuracy against annotations for each Select strategy: a simulated user revises a trained DecoyFMNIST network."""

from common import arguments, report
from tasks import TASKS

from xilskorch import FeedbackLoop, SimulatedUser, XILClassifier
from xilskorch.interaction import STRATEGIES
from xilskorch.models import ConvNet

options, records = arguments(__doc__, STRATEGIES), []
for seed in options.seeds:
    data = TASKS["a255"].data(seed)
    (X, y, masks), judged = data["train"], data[options.judged_on]
    cheat = XILClassifier(ConvNet, max_epochs=3, batch_size=256, random_state=seed, verbose=0).fit(X, y)
    for strategy in options.parts:
        loop = FeedbackLoop(cheat.set_params(max_epochs=2), X, y, random_state=seed)
        curve = loop.simulate(SimulatedUser(masks), lambda net, rows=judged: net.score(*rows[:2]), [4, 6, 10], strategy)
        corners = masks[loop.seen[:4]].any(0).sum() // 16
        print(f"seed {seed}, {strategy}: {curve.round(3).tolist()}; the first four cover {corners} corners", flush=True)
        records.append({"strategy": strategy, "seed": seed, **curve[::-1].rename(str)})
report(records, "strategy")
