"""Whatever a module returns, as logits."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .interceptor import Interceptor

# The floor for probabilities whose logits are out of reach. Its inverse cubed, in rbr, fits a float32.
_SMALLEST = 1e-12


def class_scores(output: Any, n_rows: int) -> Tensor:
    """The module's output as `(N, K)`."""
    if isinstance(output, Mapping) and "logits" in output:
        output = output["logits"]
    output = getattr(output, "logits", output)
    if isinstance(output, tuple | list):
        output = output[0]
    if not isinstance(output, Tensor):
        raise TypeError(f"The module must return a tensor or an object with .logits, not {type(output)}.")
    if output.ndim == 2 and len(output) == n_rows:
        return output
    if (n_rows > 1 and output.shape[:1] != (n_rows,)) or sum(size > 1 for size in output.shape[1:]) > 1:
        raise ValueError(
            f"The module must return one score per class, as ({n_rows}, classes) for {n_rows} rows, "
            f"but returned {tuple(output.shape)}."
        )
    return output.reshape(n_rows, -1)


def two_sided(logits: Tensor) -> Tensor:
    """One logit s becomes (−s/2, s/2)."""
    return torch.cat([-logits, logits], dim=1) / 2


class Squashing(Interceptor):
    """Remembers the last softmax, sigmoid or exp, so that it can be undone without losing precision."""

    def __init__(self) -> None:
        super().__init__(dict.fromkeys(("softmax", "sigmoid", "exp"), self._remember))
        self.name, self.before, self.after = "", torch.empty(0), torch.empty(0)

    def _remember(self, func: Any, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        self.name, self.before, self.after = func.__name__, input, func(input, *args, **kwargs)
        return self.after

    def made(self, scores: Tensor) -> bool:
        return scores.untyped_storage().data_ptr() == self.after.untyped_storage().data_ptr()

    def ends_in_sigmoid(self, scores: Tensor) -> bool:
        return self.name == "sigmoid" and self.made(scores)

    def are_probabilities(self, scores: Tensor) -> bool:
        if self.made(scores) and self.name != "exp":
            return True
        return scores.shape[1] > 1 and bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 1e-4).all())

    def undo(self, probabilities: Tensor) -> Tensor:
        """Log-probabilities, or the logit of a single probability."""
        if self.made(probabilities) and probabilities.numel() == self.after.numel():
            before = self.before.reshape(probabilities.shape)
            return before.log_softmax(1) if self.name == "softmax" else before
        if probabilities.shape[1] == 1:
            return probabilities.logit(eps=torch.finfo(probabilities.dtype).eps)
        return probabilities.clamp_min(_SMALLEST).log()
