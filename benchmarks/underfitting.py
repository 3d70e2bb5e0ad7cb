"""Why `cdep` and `rrr_g` learn slowly at the paper's λ, and what helps: three epochs on DecoyFMNIST."""

import torch
from common import arguments, report
from skorch.callbacks import GradientNormClipping

from xilskorch import CDEP, XILClassifier
from xilskorch.datasets import load_decoy_fashion_mnist
from xilskorch.models import ConvNet

LAMS = {"cdep": 2e6, "rrr_g": 2560}
PAPERS_WAY = {"batch_size": 256, "lr": 1e-3, "feedback_batch_size": "all"}


def settings(training, method):
    if training == "calibrated":
        return {"xil": [method]}
    if training == "centred":
        return {"xil": [CDEP(centred=True)]}
    if training == "rescaled":
        return {"xil": [(method, 1)], "rescale": True}
    callbacks = [GradientNormClipping(1)] if training == "clipped" else []
    return {"xil": [(method, LAMS[method])], "callbacks": callbacks}


def adams_divisor(net):
    """The root of the mean squared gradient that Adam remembers, over all weights."""
    squares = [state["exp_avg_sq"].flatten() for state in net.optimizer_.state.values()]
    return torch.cat(squares).mean().sqrt().item()


options, records = arguments(__doc__, ["published", "cleared", "clipped", "rescaled", "calibrated", "centred"]), []
for seed in options.seeds:
    train, test = load_decoy_fashion_mnist(random_state=seed)
    for training in options.parts:
        for method in ["cdep"] if training == "centred" else LAMS:
            net = XILClassifier(ConvNet, verbose=0, random_state=seed, device=options.device, **PAPERS_WAY)
            net.set_params(max_epochs=1, **settings(training, method)).fit(train.X, train.y, masks=train.masks)
            if training == "cleared":
                net.optimizer_.state.clear()
            net.set_params(max_epochs=2).partial_fit(train.X, train.y, masks=train.masks)
            scores = {"train": net.score(train.X[:10_000], train.y[:10_000]), "test": net.score(test.X, test.y)}
            records.append({"method": method, "training": training, "seed": seed, **scores})
            mean_logit = net.forward(test.X[:500]).mean()
            print(records[-1], f"Adam divides by {adams_divisor(net):.2g}. Mean logit: {mean_logit:.1f}", flush=True)
report(records, "method", "training")
