"""The gap that XILLoss closes in a plain loop over a stream, on an image, a table and a text task of the suite."""

import numpy as np
import torch
from common import arguments, report
from tasks import TASKS
from torch.utils.data import DataLoader, IterableDataset

from xilskorch import Words, XILClassifier, XILLoss

SCHEDULES = {"c": (10, 1e-3), "d": (30, 1e-3), "word": (2, 3e-4)}  # the epochs and Adam's rate
MODELS = {"plain": ("train", []), "auto": ("train", "auto"), "ceiling": ("fair_train", [])}


class Shuffled(IterableDataset):
    def __init__(self, *columns):
        self.columns = columns

    def __iter__(self):
        return ([column[row] for column in self.columns] for row in torch.randperm(len(self.columns[0])).tolist())


def trained(task, name, xil, rows):
    (epochs, rate), tokenizer = SCHEDULES[name], task.params.get("tokenizer")
    model = task.module() if tokenizer else task.module(n_classes=len(np.unique(rows.y)))
    criterion, optimizer = XILLoss(model.train(), xil, tokenizer=tokenizer), torch.optim.Adam(model.parameters(), rate)
    has_words = isinstance(rows.masks, Words)
    stream = (
        Shuffled(rows.X, rows.y)
        if has_words
        else Shuffled(rows.X, rows.y, np.broadcast_to(rows.masks, rows.X.shape).copy())
    )
    for _ in range(epochs):
        for x, y, *masks in DataLoader(stream, batch_size=32):
            optimizer.zero_grad()
            criterion(x, y, rows.masks if has_words else masks[0]).loss.backward()
            optimizer.step()
    return XILClassifier(model, tokenizer=tokenizer).initialize()


options, records = arguments(__doc__, SCHEDULES), []
for name in options.parts:
    for seed in options.seeds:
        data = TASKS[name].data(seed)
        for title, (part, xil) in MODELS.items():
            torch.manual_seed(seed)
            accuracy = trained(TASKS[name], name, xil, data[part]).score(*data[options.judged_on][:2])
            records.append({"task": name, "model": title, "seed": seed, "accuracy": accuracy})
report(records, "task", "model")
