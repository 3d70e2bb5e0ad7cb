"""Knowing a row again, so that no proof rests on rows that a model was trained on."""

from functools import lru_cache

import numpy as np

from .batch import Batch


def fingerprints(batch: Batch) -> np.ndarray:
    """A 64-bit hash of each row as it was read. Neither its number type nor its padding counts."""
    x = batch.x.detach().float()
    present = batch.others.get("attention_mask")
    if present is not None and present.shape == x.shape:
        x = (x * present).gather(1, (present == 0).argsort(dim=1, stable=True))
    bits = x.cpu().flatten(1).contiguous().numpy().view(np.uint32)
    return np.einsum("ij,j->i", bits, _multipliers(bits.shape[1]))


def distinctive(seen: np.ndarray, is_table: bool) -> np.ndarray:
    """Those of one epoch's fingerprints that stand for a row. A table's rows that recur will do so in new data too."""
    distinct, counts = np.unique(seen, return_counts=True)
    return distinct[counts == 1] if is_table else distinct


@lru_cache(maxsize=4)
def _multipliers(count: int) -> np.ndarray:
    return np.random.PCG64(0).random_raw(count) | np.uint64(1)
