"""What xil="auto" costs when the masks mark nothing wrong: a random 4×4 patch in each clean Fashion-MNIST image."""

from common import arguments, report
from tasks import FASHION, Task, boxes
from torch import nn

from xilskorch.models import ConvNet


def with_batch_norm() -> nn.Module:
    net = ConvNet()
    net.conv1, net.conv2 = nn.Sequential(net.conv1, nn.BatchNorm2d(20)), nn.Sequential(net.conv2, nn.BatchNorm2d(50))
    return net


def random_patch(X, labels, rng):
    return X, boxes(rng.integers(25, size=(len(X), 2)))


SETTINGS = {
    "default": (ConvNet, {"callbacks": None}),
    "batch_norm": (with_batch_norm, {"callbacks": None}),
    "two_epochs": (ConvNet, {"max_epochs": 2, "batch_size": 256}),
}

options, records = arguments(__doc__, SETTINGS), []
for name in options.parts:
    task = Task(name, FASHION, random_patch, *SETTINGS[name])
    for seed in options.seeds:
        data = task.data(seed)
        for xil in ([], "auto"):
            accuracy = task.net(seed, xil=xil).fit(*data["train"]).score(*data[options.judged_on][:2])
            records.append({"setting": name, "xil": str(xil), "seed": seed, "accuracy": accuracy})
report(records, "setting", "xil")
