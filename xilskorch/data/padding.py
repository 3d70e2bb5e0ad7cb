"""Which positions of a sequence are padding."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .batch import Batch
from .masks import KINDS

# The entries of a dict that tell, with the value that each has on padding.
_FLAGS = {"attention_mask": False, "padding_mask": True, "key_padding_mask": True, "src_key_padding_mask": True}


@dataclass(frozen=True)
class Padding:
    """An entry of X that marks the padding, a token that fills it, or both."""

    key: str | None
    token: int | None

    @classmethod
    def of(cls, batch: Batch, token: int | None) -> "Padding | None":
        fitting = (key for key in _FLAGS if key in batch.others and batch.others[key].shape == batch.x.shape[:2])
        key = next(fitting, None)
        return None if key is None and token is None else cls(key, token)

    def present(self, batch: Batch) -> Tensor:
        """Whether each position is part of its row, in a shape that broadcasts against x."""
        if self.key in batch.others:
            present = batch.others[self.key].bool() != _FLAGS[self.key]
            return present.view(*present.shape, *[1] * (batch.x.ndim - 2))
        return torch.ones_like(batch.x, dtype=torch.bool) if self.token is None else batch.x != self.token

    def hide(self, batch: Batch, where: Tensor) -> Batch:
        """Turn some tokens into padding."""
        others = dict(batch.others)
        if self.key in others:
            others[self.key] = others[self.key].masked_fill(where, _FLAGS[self.key])
        return replace(batch, x=batch.x.masked_fill(where, self.token or 0), others=others)

    def widened(self, batch: Batch, width: int, on_the_left: bool) -> Batch:
        """The same rows with more padding."""
        old_width = batch.x.shape[1]

        def padded(values: Any, filler: float = 0) -> Any:
            if values is None or values.shape[1:2] != (old_width,):
                return values
            extra = values.new_full((len(values), width - old_width, *values.shape[2:]), filler)
            return torch.cat([extra, values] if on_the_left else [values, extra], 1)

        others = {key: padded(values, _FLAGS.get(key, 0)) for key, values in batch.others.items()}
        masks = {kind: padded(getattr(batch, kind)) for kind in KINDS}
        return replace(batch, x=padded(batch.x, self.token or 0), others=others, present=None, **masks)
