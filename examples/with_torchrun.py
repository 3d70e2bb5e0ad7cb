"""One fit of a plain loop on several processes: torchrun --nproc-per-node 2 with_torchrun.py

Run it again, and it goes on from its checkpoint.
"""

from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, StackDataset

from xilskorch import XILLoss
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import MLP

CHECKPOINT, EPOCHS = Path("checkpoint.pt"), 5

dist.init_process_group("gloo")
torch.manual_seed(0)
train, test = load_decoy_digits()
rows = StackDataset(train.X, train.y, train.masks)
sampler = DistributedSampler(rows)

model = MLP(n_classes=10)
model(torch.from_numpy(train.X[:1]))  # lazy layers need their size before they are wrapped
criterion, optimizer, epochs_done = XILLoss(model), torch.optim.Adam(model.parameters()), 0
if CHECKPOINT.exists():
    saved = torch.load(CHECKPOINT)
    criterion.load_state_dict(saved["criterion"])
    optimizer.load_state_dict(saved["optimizer"])
    epochs_done = saved["epochs"]

in_parallel = DistributedDataParallel(criterion)
for epoch in range(epochs_done, EPOCHS):
    sampler.set_epoch(epoch)
    for x, y, masks in DataLoader(rows, batch_size=32, sampler=sampler):
        optimizer.zero_grad()
        in_parallel(x, y, masks=masks).loss.backward()
        optimizer.step()
    if dist.get_rank() == 0:
        state = {"criterion": criterion.state_dict(), "optimizer": optimizer.state_dict(), "epochs": epoch + 1}
        torch.save(state, CHECKPOINT)

if dist.get_rank() == 0:
    print(f"accuracy {(model(torch.from_numpy(test.X)).argmax(1).numpy() == test.y).mean():.1%}")
dist.destroy_process_group()
