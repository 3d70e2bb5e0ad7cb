"""Rows per second of a plain loop under torchrun, with and without XILLoss.

Run it as: OMP_NUM_THREADS=1 torchrun --standalone --nproc-per-node N processes.py
"""

import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel

from xilskorch import XILLoss
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import ConvNet

BATCH, STEPS, WARM_UP = 64, 200, 20
LOOPS = {"cross-entropy alone": None, "XILLoss, no terms": [], "XILLoss, auto": "auto", "XILLoss, rrr": ["rrr"]}


def rows_per_second(xil, X, y, masks):
    model = ConvNet(n_classes=10)
    model(X[:1])
    wrapped = DistributedDataParallel(model if xil is None else XILLoss(model, xil))
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(WARM_UP + STEPS):
        if step == WARM_UP:
            start = time.perf_counter()
        rows = torch.randint(len(X), (BATCH,))
        optimizer.zero_grad()
        loss = (
            F.cross_entropy(wrapped(X[rows]), y[rows]) if xil is None else wrapped(X[rows], y[rows], masks[rows]).loss
        )
        loss.backward()
        optimizer.step()
    return STEPS * BATCH * dist.get_world_size() / (time.perf_counter() - start)


dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
train, _ = load_decoy_digits()
for name, xil in LOOPS.items():
    speed = max(rows_per_second(xil, *map(torch.from_numpy, (train.X, train.y, train.masks))) for _ in range(3))
    if dist.get_rank() == 0:
        print(f"{name}: {speed:,.0f} rows a second in {dist.get_world_size()} processes", flush=True)
dist.destroy_process_group()
