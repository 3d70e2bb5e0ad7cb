"""Fix a model in a plain training loop, from ten marked rows. The lines that xilskorch adds end in `# +`."""

import copy

import torch
from torch.utils.data import DataLoader, StackDataset

from xilskorch import XILLoss, compare, spread_masks
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import MLP

torch.manual_seed(0)
train, test = load_decoy_digits()
model = MLP(n_classes=10)
optimizer = torch.optim.Adam(model.parameters())

# The model as it was: it takes the shortcut.
for _ in range(4):
    for x, y in DataLoader(StackDataset(train.X, train.y), batch_size=64, shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
before = copy.deepcopy(model)

masks = spread_masks(train.X, {row: train.masks[row] for row in range(10)})  # +
loader = DataLoader(StackDataset(train.X, train.y, masks), batch_size=64, shuffle=True)  # +
criterion = XILLoss(model)  # +
for _ in range(8):
    for x, y, mask in loader:
        optimizer.zero_grad()
        criterion(x, y, masks=mask).loss.backward()  # +
        optimizer.step()

print(compare(before, model, test.X, test.y, test.masks).attrs["summary"])
