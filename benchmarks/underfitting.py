"""Why `cdep` and `rrr_g` learn slowly at the paper's λ: three epochs, with Adam's memory kept or cleared after one."""

import torch
from common import arguments, report

from xilskorch import XILClassifier
from xilskorch.datasets import load_decoy_fashion_mnist
from xilskorch.models import ConvNet

LAMS = {"cdep": 2e6, "rrr_g": 2560}


def adams_divisor(net):
    """The root of the mean squared gradient that Adam remembers, over all weights."""
    squares = [state["exp_avg_sq"].flatten() for state in net.optimizer_.state.values()]
    return torch.cat(squares).mean().sqrt().item()


options, records = arguments(__doc__, LAMS), []
for seed in options.seeds:
    train, test = load_decoy_fashion_mnist(random_state=seed)
    for method in options.parts:
        for memory in ("kept", "cleared"):
            settings = {"batch_size": 256, "lr": 1e-3, "feedback_batch_size": "all", "device": options.device}
            net = XILClassifier(ConvNet, xil=[(method, LAMS[method])], max_epochs=1, verbose=0, random_state=seed)
            net.set_params(**settings).fit(train.X, train.y, masks=train.masks)
            if memory == "cleared":
                net.optimizer_.state.clear()
            net.set_params(max_epochs=2).partial_fit(train.X, train.y, masks=train.masks)
            scores = {"train": net.score(train.X[:10_000], train.y[:10_000]), "test": net.score(test.X, test.y)}
            records.append({"training": f"{method}, {memory}", "seed": seed, **scores})
            print(records[-1], f"Adam divides by {adams_divisor(net):.2g}", flush=True)
report(records, "training")
