"""Contextual decomposition of any `forward`, one operation at a time.

Each tensor that depends on the input is β + γ: what the masked features contribute, and the rest. Only β is
carried along, beside the ordinary pass, so a linear layer runs once more rather than twice.
"""

from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from . import operations as ops
from .kernels.derivatives import at_winners
from .operations import name_of, out_of_place, tensors_in
from .replay import batch_norm_affine, batch_statistics

Rule = Callable[..., tuple[Any, Any]]
RULES: dict[str, Rule] = {}


class _NoRule(ValueError):
    def __str__(self) -> str:
        return (
            f"cdep has no decomposition rule for {self.args[0]}. Write the module without it, "
            "or use a method that works on any module, such as rrr or ce."
        )


class _Unshared(NamedTuple):
    """A layer's β before its share of the bias. That waits, because a pooling after it drops most positions."""

    part: Tensor
    bias: Tensor


class Decomposition(TorchFunctionMode):
    """While active, keeps β for every tensor that is computed from one given to `track`.

    After an operation without a rule, its description takes the place of β. That is an error once β is asked
    for, so side results that never reach the logits do no harm.
    """

    def __init__(self) -> None:
        super().__init__()
        self.parts: dict[int, tuple[Tensor, Tensor | _Unshared | str, int]] = {}

    def track(self, whole: Tensor, part: Tensor | _Unshared | str) -> None:
        self.parts[id(whole)] = whole, part, whole._version

    def __contains__(self, value: Any) -> bool:
        return id(value) in self.parts

    def __getitem__(self, value: Any) -> Any:
        """β of a tensor, or of each one in a list. Other values stand for themselves."""
        if type(value) in (list, tuple):
            return type(value)(self[item] for item in value)
        if value not in self:
            return value
        part = self.stored(value)
        if isinstance(part, _Unshared):
            with torch.enable_grad():  # it is kept for later operations
                part = _share_bias(value, *part)[1]
                self.track(value, part)
        return part

    def stored(self, value: Tensor) -> Tensor | _Unshared:
        whole, part, version = self.parts[id(value)]
        if whole._version != version:
            raise _NoRule("an in-place change through a view")
        if isinstance(part, str):
            raise _NoRule(part)
        return part

    def or_zero(self, value: Any) -> Any:
        """β, where a constant belongs to the rest."""
        return self[value] if value in self else value * 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tracked = [tensor for tensor in tensors_in([*args, *kwargs.values()]) if tensor in self]
        if not tracked:
            return func(*args, **kwargs)
        name = name_of(func)
        try:
            for tensor in tracked:
                self.stored(tensor)
            whole, part = self._by_rule(name, func, args, kwargs)
            parts: Iterable[Any] = [part] if isinstance(part, _Unshared) else tensors_in(part)
        except _NoRule as error:
            whole, parts = func(*args, **kwargs), repeat(error.args[0])
        for one, its_part in zip(tensors_in(args[0] if name == "setitem" else whole), parts, strict=False):
            if one.is_floating_point() or one.is_complex():
                self.track(one, its_part)
        return whole

    def _by_rule(self, name: str, func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
        rule = RULES.get(name)
        if rule is None:
            raise _NoRule(f"the operation {name!r}")
        plain = out_of_place(func, kwargs)
        if plain is None:
            return rule(self, func, *args, **kwargs)
        func, kwargs = plain
        # An in-place operation runs on a copy, because the rule's graph still needs the old values.
        target, copy = args[0], args[0].clone()
        if target in self:
            self.track(copy, self[target])
        whole, part = rule(self, func, copy, *args[1:], **kwargs)
        return target.copy_(whole), part


def _rule(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def _share_bias(whole: Tensor, part: Tensor, bias: Any) -> tuple[Tensor, Tensor]:
    """Add β's share of a bias, in the ratio |β| : |γ|. `whole` includes the bias, and `part` does not."""
    if bias is None:
        return whole, part
    size, rest = part.abs() + 1e-12, (whole - bias - part).abs() + 1e-12
    return whole, part + bias * (size / (size + rest))


@_rule(f"{ops.MOVES} {ops.AVERAGES} {ops.MATRIX_PRODUCTS} {ops.ACTIVATIONS} neg mul rmul glu")
def _apply(parts: Decomposition, func: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Linear maps without a bias, activations and products: f(β). What β and γ do together is left to γ."""
    part = func(*parts[args], **{key: parts[value] for key, value in kwargs.items()})
    return func(*args, **kwargs), part


@_rule("zeros_like ones_like empty_like full_like rand_like randn_like new_zeros new_ones new_empty new_full")
def _constant(parts: Decomposition, func: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    return func(*args, **kwargs), None


@_rule(ops.JOINS)
def _join(parts: Decomposition, func: Any, tensors: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    return func(tensors, *args, **kwargs), func([parts.or_zero(t) for t in tensors], *args, **kwargs)


@_rule("where")
def _choose(parts: Decomposition, func: Any, first: Tensor, second: Any, third: Any) -> tuple[Any, Any]:
    shares = [
        value if getattr(value, "dtype", None) == torch.bool else parts.or_zero(value)
        for value in (first, second, third)
    ]
    return func(first, second, third), func(*shares)


@_rule("masked_fill")
def _fill(parts: Decomposition, func: Any, input: Tensor, mask: Tensor, value: Any) -> tuple[Any, Any]:
    return func(input, mask, value), func(parts[input], mask, 0)


@_rule("pad")
def _pad(parts: Decomposition, func: Any, input: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> Any:
    return func(input, pad, mode, value), func(parts[input], pad, mode)


@_rule("div truediv true_divide")
def _divide(parts: Decomposition, func: Any, input: Any, other: Any, **kwargs: Any) -> tuple[Any, Any]:
    if other in parts:
        raise _NoRule("the operation 'div' with a divisor that depends on the input")
    return _apply(parts, func, input, other, **kwargs)


@_rule("add radd sub rsub")
def _add(parts: Decomposition, func: Any, input: Any, other: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Residual connections add their parts. A constant is a bias."""
    whole, part = func(input, other, **kwargs), func(parts.or_zero(input), parts.or_zero(other), **kwargs)
    if input in parts and other in parts:
        return whole, part
    constants = [value.new_zeros(()) if value in parts else value for value in (input, other)]
    return _share_bias(whole, part, func(*constants, **kwargs))


@_rule(ops.LAYERS)
def _layer(
    parts: Decomposition, func: Any, input: Tensor, weight: Tensor, bias: Any = None, *args: Any, **kwargs: Any
) -> Any:
    whole = func(input, weight, bias, *args, **kwargs)
    part = func(parts[input], parts[weight], None, *args, **kwargs)
    return whole, part if bias is None else _Unshared(part, bias.view(-1, *[1] * (weight.ndim - 2)))


@_rule("batch_norm")
def _batch_norm(parts: Decomposition, func: Any, input: Tensor, *running: Any, **kwargs: Any) -> tuple[Any, Any]:
    """An affine map, with the statistics of the whole input."""
    mean, variance = batch_statistics(input) if kwargs["training"] else running
    scale, shift = batch_norm_affine(mean, variance, kwargs["weight"], kwargs["bias"], kwargs["eps"], input.ndim)
    return _share_bias(func(input, *running, **kwargs), parts[input] * scale, shift)


@_rule("layer_norm group_norm")
def _row_norm(parts: Decomposition, func: Any, input: Tensor, extent: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Centring is linear, and the deviation is that of the whole input."""
    by_layer = func.__name__ == "layer_norm"
    shape = (*input.shape[: -len(extent)], -1) if by_layer else (len(input), extent, -1)
    grouped = parts[input].reshape(shape)
    variance = input.reshape(shape).var(-1, correction=0, keepdim=True)
    part = ((grouped - grouped.mean(-1, keepdim=True)) * (variance + kwargs["eps"]).rsqrt()).reshape(input.shape)
    weight, bias = (
        value if value is None or by_layer else value.view(-1, *[1] * (input.ndim - 2))
        for value in (kwargs["weight"], kwargs["bias"])
    )
    return _share_bias(func(input, extent, **kwargs), part if weight is None else part * weight, bias)


@_rule("softmax")
def _softmax(parts: Decomposition, func: Any, input: Tensor, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Attention weights are those of the whole input, which makes the mixing of values linear."""
    if input.ndim > 2:
        return func(input, *args, **kwargs), None
    return _apply(parts, func, input, *args, **kwargs)


@_rule("log_softmax")
def _log_softmax(parts: Decomposition, func: Any, input: Tensor, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Each part gives half of the normaliser, so β − γ is that of the logits."""
    whole = func(input, *args, **kwargs)
    return whole, parts[input] + (whole - input) / 2


@_rule(ops.DROPOUTS)
def _dropout(parts: Decomposition, func: Any, input: Tensor, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    kept = func(torch.ones_like(input), *args, **kwargs)
    return input * kept, parts[input] * kept


@_rule(ops.MAX_POOLS)
def _max_pool(parts: Decomposition, func: Any, input: Tensor, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Both parts come from the position where their sum is largest."""
    whole, positions = getattr(F, f"{func.__name__}_with_indices")(input, *args, **kwargs)
    n_axes, stored = int(func.__name__[-2]), parts.stored(input)
    waits = isinstance(stored, _Unshared) and stored.bias.shape[-n_axes:].numel() == 1
    part, bias = stored if waits else (parts[input], None)
    pooled = at_winners(part, positions, n_axes)
    return _share_bias(whole, torch.empty_like(whole).copy_(pooled), bias)  # in the same layout, for a later view


@_rule("max amax")
def _max(parts: Decomposition, func: Any, input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    if not isinstance(dim, int | tuple | list):
        raise _NoRule("the operation 'max' without a dim")
    winners = (input == input.amax(dim, keepdim=True)).to(input.dtype)
    part = (parts[input] * winners).sum(dim, keepdim) / winners.sum(dim, keepdim)
    return func(input, dim, keepdim), part
