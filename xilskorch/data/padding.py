"""Which positions of a sequence are padding."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .batch import Batch
from .masks import KINDS

# The entries of a dict that tell, with the value that each has on padding.
FLAGS = {"attention_mask": False, "padding_mask": True, "key_padding_mask": True, "src_key_padding_mask": True}


@dataclass(frozen=True)
class Padding:
    """An entry of X that marks the padding, a token that fills it, or both."""

    key: str | None
    token: int | None
    lengths: str | None = None  # an entry that counts each row's tokens
    on_the_left: bool = False  # True if that is known

    @classmethod
    def of(cls, batch: Batch, token: int | None) -> Padding | None:
        fitting = (key for key in FLAGS if key in batch.others and batch.others[key].shape == batch.x.shape[:2])
        padding = cls(next(fitting, None), token, on_the_left=batch.pads_left)
        if batch.x.ndim == 2 and not batch.x.is_floating_point():
            for key, values in batch.others.items():
                if values.numel() == len(batch) and not values.is_floating_point():
                    padding = padding._with_lengths(batch, key) or padding
        return None if padding.key is None and padding.token is None else padding

    def _with_lengths(self, batch: Batch, key: str) -> Padding | None:
        """If the entry `key` is where each row ends. What follows those ends is the pad token."""
        lengths, width = batch.others[key].view(-1, 1), batch.x.shape[1]
        if (self.key is not None or self.token is not None) and self.count(batch).equal(lengths[:, 0].long()):
            return replace(self, lengths=key)
        if lengths.min() < 1 or lengths.max() > width:
            return None
        beyond = batch.x[torch.arange(width, device=lengths.device) >= lengths].unique().tolist()
        if len(beyond) != 1 or self.token not in (None, beyond[0]):
            return None
        ends_in_padding = batch.x.gather(1, lengths.long() - 1) == beyond[0]
        return None if ends_in_padding.all() else replace(self, token=beyond[0], lengths=key)

    def count(self, batch: Batch) -> Tensor:
        return self.present(batch).flatten(1).sum(1)

    def recounted(self, changed: Batch, original: Batch) -> Batch:
        """Rows that have gained or lost tokens, with lengths that say so."""
        if self.lengths not in changed.others:
            return changed
        lengths = original.others[self.lengths]
        gained = (self.count(changed) - self.count(original)).view_as(lengths)
        return replace(changed, others=changed.others | {self.lengths: lengths + gained.to(lengths)})

    def present(self, batch: Batch) -> Tensor:
        """Whether each position is part of its row, in a shape that broadcasts against x."""
        if self.key in batch.others:
            present = batch.others[self.key].bool() != FLAGS[self.key]
            return present.view(*present.shape, *[1] * (batch.x.ndim - 2))
        return torch.ones_like(batch.x, dtype=torch.bool) if self.token is None else batch.x != self.token

    def hide(self, batch: Batch, where: Tensor) -> Batch:
        """Turn some tokens into padding."""
        others = dict(batch.others)
        if self.key in others:
            others[self.key] = others[self.key].masked_fill(where, FLAGS[self.key])
        return replace(batch, x=batch.x.masked_fill(where, self.token or 0), others=others)

    def widened(self, batch: Batch, width: int, on_the_left: bool) -> Batch:
        """The same rows with more padding."""
        old_width = batch.x.shape[1]

        def padded(values: Any, filler: float = 0) -> Any:
            if values is None or values.shape[1:2] != (old_width,):
                return values
            extra = values.new_full((len(values), width - old_width, *values.shape[2:]), filler)
            return torch.cat([extra, values] if on_the_left else [values, extra], 1)

        others = {key: padded(values, FLAGS.get(key, 0)) for key, values in batch.others.items()}
        masks = {kind: padded(getattr(batch, kind)) for kind in KINDS}
        return replace(batch, x=padded(batch.x, self.token or 0), others=others, present=None, **masks)
