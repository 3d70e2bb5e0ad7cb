"""A script for torchrun or accelerate launch. Each process saves what it ended with to FOLDER/RANK.pt."""

import copy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from loops import accuracy, batches, leaky_table, seeded_model, table_mlp, train
from networks import weights
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from xilskorch import XILLoss
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import MLP, ConvNet

CASES = {
    "auto": ("auto", table_mlp),
    "rrr": (["rrr"], table_mlp),
    "batch_norm": (["rrr", "consistency", "ce"], partial(table_mlp, nn.BatchNorm1d)),
}
EPOCHS = 10
X, y, MASKS = leaky_table(False, 0)
DIGITS, TEST_DIGITS = load_decoy_digits()


def own_batches(masks=MASKS):
    half = slice(256 * dist.get_rank(), 256 * (dist.get_rank() + 1))
    return batches(X[half], y[half], masks[half], size=16)


def in_a_loop(xil, make_model, masks=MASKS, wraps="loss", **options):
    """The loss after all epochs, and after a break at half of them."""

    def started():
        model = seeded_model(make_model)
        wrapper = None if wraps == "loss" else DistributedDataParallel(model, find_unused_parameters=True)
        criterion = XILLoss(wrapper if wraps == "model" else model, xil, **options)
        called = DistributedDataParallel(criterion) if wraps == "loss" else criterion
        return model, criterion, called, torch.optim.Adam(model.parameters(), 0.01), wrapper

    model, criterion, called, optimizer, _wrapper = started()
    train(called, own_batches(masks), EPOCHS // 2, optimizer)
    checkpoint = [copy.deepcopy((criterion.state_dict(), optimizer.state_dict()))]
    dist.broadcast_object_list(checkpoint)  # only the first process writes one
    train(called, own_batches(masks), EPOCHS // 2, optimizer)

    resumed, other, called, optimizer, _wrapper = started()
    other.load_state_dict(checkpoint[0][0])
    optimizer.load_state_dict(checkpoint[0][1])
    train(called, own_batches(masks), EPOCHS // 2, optimizer)
    return {"model": model.state_dict(), "resumed": resumed.state_dict(), "lams": criterion.lams}


def rrr_on_digits():
    """The test accuracy. A calibrated term alone cannot outweigh the table's leak, however many processes there are."""
    model = seeded_model(ConvNet)
    model(torch.from_numpy(DIGITS.X[:1]))
    own = DIGITS[dist.get_rank() : 1344 : 2]
    in_parallel = DistributedDataParallel(XILLoss(model, ["rrr"]))
    train(in_parallel, batches(own.X, own.y, own.masks), 16, torch.optim.Adam(model.parameters()))
    return accuracy(model, TEST_DIGITS.X, TEST_DIGITS.y)


def with_torchrun():
    dist.init_process_group("gloo")
    in_first_half = MASKS & (torch.arange(512) < 256).numpy()[:, None]
    results = {name: in_a_loop(*case) for name, case in CASES.items()}
    for wraps, size in (("loss", "auto"), ("model", "all"), ("model elsewhere", "auto")):
        case = *CASES["batch_norm"], in_first_half, wraps
        results[f"one without feedback, {wraps}, {size}"] = in_a_loop(*case, feedback_batch_size=size)
    return results, rrr_on_digits()


def with_accelerate(folder):
    from accelerate import Accelerator
    from skorch.callbacks import EarlyStopping
    from skorch.dataset import ValidSplit
    from skorch.hf import AccelerateMixin

    from xilskorch import XILClassifier

    class Accelerated(AccelerateMixin, XILClassifier):
        pass

    shared = {"accelerator": Accelerator(cpu=True), "lr": 0.01, "batch_size": 16, "verbose": 0, "random_state": 0}
    results = {}
    for name, (xil, make_model) in CASES.items():
        net = Accelerated(make_model, xil=xil, max_epochs=EPOCHS // 2, **shared).fit(X, y, MASKS)
        files = {f"f_{part}": folder / f"{name}.{part}" for part in ("params", "optimizer", "history")}
        net.save_params(**files)
        net.partial_fit(X, y, masks=MASKS)
        resumed = Accelerated(make_model, xil=xil, max_epochs=EPOCHS // 2, **shared).initialize()
        resumed.load_params(**files)
        resumed.partial_fit(X, y, masks=MASKS)
        results[name] = {
            "model": net.module_.state_dict(),
            "resumed": resumed.module_.state_dict(),
            "lams": dict(net.xil_),
        }

    torch.manual_seed(dist.get_rank())
    np.random.seed(dist.get_rank())
    unseeded = shared | {"random_state": None, "train_split": ValidSplit(0.25), "max_epochs": 1}
    n_trained_on = len(Accelerated(table_mlp, **unseeded).fit(X, y, MASKS).trained_on_)

    params = {"train_split": ValidSplit(4), "callbacks": [EarlyStopping(patience=1)], "max_epochs": 40}
    net = Accelerated(MLP, xil=["rrr"], feedback_batch_size="all", **params, **shared).fit(X, y, {500: MASKS[500]})
    net.save(folder / "model.safetensors")
    results["rare marks"] = {
        "weights": weights(net),
        "losses": [*map(float, net.history[:, "valid_loss"])],
        "n_trained_on": n_trained_on,
        "answers": torch.from_numpy(net.predict_proba(X[:101])),
    }
    net = Accelerated(ConvNet, xil=["rrr"], max_epochs=16, **shared | {"lr": "auto", "batch_size": 32})
    return results, net.fit(DIGITS.X, DIGITS.y, DIGITS.masks).score(TEST_DIGITS.X, TEST_DIGITS.y)


if __name__ == "__main__":
    engine, folder = sys.argv[1], Path(sys.argv[2])
    results = with_torchrun() if engine == "torchrun" else with_accelerate(folder)
    torch.save(results, folder / f"{dist.get_rank()}.pt")
    dist.destroy_process_group()
