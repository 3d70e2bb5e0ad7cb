"""Finding a transformer's blocks among the operations of its `forward`, whatever its modules are called."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .operations import MATRIX_PRODUCTS, name_of, out_of_place, tensors_in


class Norm(NamedTuple):
    """One call of a layer norm."""

    input: Tensor
    output: Tensor
    gain: Tensor | None
    eps: float


@dataclass(eq=False)
class Block:
    """Tensors of one attention step, as the module made them."""

    weights: Tensor  # A, before dropout
    values: Tensor | None = None
    projection: Tensor | None = None  # W_O, with any scaling that follows it
    input: Tensor | None = None  # the residual stream that the result is added to
    sum: Tensor | None = None
    norm: Norm | None = None  # of that sum, if the stream goes on through it


class Blocks(TorchFunctionMode):
    """Follows each softmax over positions to the values that it mixes, and on to the residual sum."""

    def __init__(self, n_rows: int) -> None:
        super().__init__()
        self.n_rows = n_rows
        self.seen: list[Block] = []
        self.branch: dict[int, Tensor] = {}  # what has been computed from the latest softmax
        self.stream: Tensor | None = None  # the residual stream after its latest sum
        self.final_norm: Norm | None = None

    @property
    def found(self) -> list[Block]:
        """The self-attention steps, if all relate the same tokens. Pooling with one query is left out."""
        blocks = [block for block in self.seen if block.values is not None and block.weights.shape[-2] > 1]
        shapes = [block.weights.shape for block in blocks]
        by_row = all(s[0] == self.n_rows if len(s) == 4 else s[0] % self.n_rows == 0 for s in shapes)
        return blocks if by_row and len({size for shape in shapes for size in shape[-2:]}) == 1 else []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result, name = func(*args, **kwargs), name_of(func)
        if not isinstance(result, Tensor):
            return result
        operands = list(tensors_in([*args, *kwargs.values()]))
        if name == "softmax" and result.ndim in (3, 4):
            self.seen.append(Block(result))
            self.branch = {id(result): result}
        elif any(id(operand) in self.branch for operand in operands):
            self.branch[id(result)] = result
            others = [operand for operand in operands if id(operand) not in self.branch or operand is result]
            if others:
                self._follow(name, args, others[-1 if out_of_place(func, kwargs) else 0], result)
        elif name == "add" and any(operand is self.stream for operand in operands):
            self._advance(self.stream, result)
        elif name == "layer_norm" and self.stream is not None:
            self.final_norm = Norm(operands[0], result, kwargs["weight"], kwargs["eps"])
            if operands[0] is self._latest_sum().sum:
                self._latest_sum().norm = self.final_norm
        return result

    def _follow(self, name: str, args: Any, other: Tensor, result: Tensor) -> None:
        """An operation that brings the branch together with another tensor."""
        block = self.seen[-1]
        if block.values is None:
            if name in MATRIX_PRODUCTS.split():
                block.values = _by_key(args[0], other) if name == "einsum" else other
        elif name == "linear" and block.projection is None:
            block.projection = other
        elif name == "mul" and block.projection is not None and other.ndim == 1:
            block.projection = other[:, None] * block.projection
        elif name == "add" and other.shape == result.shape and other.ndim == 3 and not isinstance(other, nn.Parameter):
            if id(other) not in self.branch and other is not result:
                self._advance(other, result)
                block.input, block.sum = other, result
            self.branch = {}

    def _advance(self, before: Tensor | None, after: Tensor) -> None:
        if before is self.stream:  # it went on as it was, so any norm of it was a branch's
            self._latest_sum().norm = None
        self.stream, self.final_norm = after, None

    def _latest_sum(self) -> Block:
        return next(block for block in reversed(self.seen) if block.sum is not None)


def _by_key(equation: str, values: Tensor) -> Tensor:
    """The second operand of an einsum, with the axis that attention sums over next to last."""
    weights, own = equation.replace(" ", "").partition("->")[0].split(",")[:2]
    return values.movedim(own.index(weights[-1]) - len(own), -2) if weights[-1] in own else values
