"""How much each row counts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .masks import to_array


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = to_array(sample_weight)
    if weights.dtype.kind not in "biuf" or weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must hold one number for each of the {n_rows} rows, but has shape {weights.shape} and "
            f"type {weights.dtype}."
        )
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError(
            "sample_weight has values that are negative or not finite. Give 0 to a row that must not count."
        )
    return weights.astype(float)


def weighted_mean(values: Tensor, weights: Tensor | None) -> Tensor:
    """It is 0 if no row has any weight."""
    if weights is None:
        return values.mean()
    return share_of(torch.where(weights > 0, values * weights, 0).sum(), weights.sum())


def share_of(total: Tensor, weight: Tensor) -> Tensor:
    return total / torch.where(weight > 0, weight, 1)
