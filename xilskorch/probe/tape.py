"""A record of the operations between input and logits, whose backward pass can follow other rules."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from . import operations as ops
from .operations import name_of, out_of_place, tensors_in

# The kind of each operation when one operand depends on the input, and when more do.
_TABLE = {
    f"{ops.MOVES} {ops.JOINS} where masked_fill pad": ("move", "move"),
    ops.LAYERS: ("layer", None),
    ops.MATRIX_PRODUCTS: ("layer", "product"),
    "mul rmul": ("affine", "product"),
    "add radd sub rsub": ("affine", "sum"),
    f"div truediv true_divide neg batch_norm {ops.DROPOUTS}": ("affine", None),
    ops.AVERAGES: ("average", None),
    f"{ops.MAX_POOLS} amax max": ("maximum", None),
    ops.ACTIVATIONS: ("activation", None),
    "layer_norm group_norm": ("norm", None),
    "softmax log_softmax": ("softmax", None),
}
_KINDS = {name: kinds for names, kinds in _TABLE.items() for name in names.split()}


@dataclass(eq=False)
class Operation:
    """One call. `inputs` are the operands that depend on the module's input."""

    kind: str
    name: str
    func: Any
    args: Any
    kwargs: dict[str, Any]
    inputs: list[Tensor]
    output: Tensor
    depth: int  # the most layers on a way from the module's input to the operands
    mixes: bool  # whether an operand is the result of a softmax, such as attention weights

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @property
    def constants(self) -> list[Tensor]:
        """The other operands. A layer's are its weight and any bias."""
        operands = tensors_in([*self.args, *self.kwargs.values()])
        return [operand for operand in operands if not any(operand is tracked for tracked in self.inputs)]

    def pull(self, signal: Tensor, index: int = 0) -> Tensor:
        """What autograd makes of a signal at the output, on its way to one operand."""
        return torch.autograd.grad(self.output, self.inputs[index], signal, True, torch.is_grad_enabled())[0]

    def __call__(self, inputs: list[Tensor], constants: list[Tensor | None] | None = None) -> Tensor:
        """The result for other operands."""
        pairs = zip([*self.inputs, *self.constants], [*inputs, *(constants or [])], strict=False)
        new = {id(old): None if operand is None else operand.to(inputs[0].dtype) for old, operand in pairs}
        args, kwargs = _swapped((self.args, self.kwargs), lambda operand: new.get(id(operand), operand))
        return next(tensors_in(self.func(*args, **kwargs)))


class Rules:
    """What a backward pass does in each operation. As it stands, it gives the gradient.

    A subclass has a method named after a kind of operation to change it:
    `(operation, operand's number, signal at the output, what autograd made of it) -> signal at the operand`.
    """

    def entering(self, step: Operation, signal: Tensor) -> Tensor:
        """The signal that autograd is given at an operation's output."""
        return signal


class _Origin(NamedTuple):
    tensor: Tensor  # kept, so that its id stays its own
    depth: int
    unknown: str | None  # an operation without a kind that it depends on
    maker: Operation | None = None
    is_weights: bool = False  # whether it is a softmax's result, at most moved or scaled


class Tape(TorchFunctionMode):
    """While active, records what is computed from the tensor given to `start`.

    Rules are hooks that act only within `following`. So one pass serves any rules, and a loss that is built on
    their result gets its true gradient.
    """

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.origins: dict[int, _Origin] = {}
        self.rules: Rules | None = None
        self.signals: dict[int, Tensor] = {}

    def start(self, inputs: Tensor) -> None:
        self.origins[id(inputs)] = _Origin(inputs, 0, None)

    def obstacle(self, logits: Tensor) -> str | None:
        """What keeps rules from reaching the input, if anything."""
        return self.origins[id(logits)].unknown if id(logits) in self.origins else "compiled code"

    def leading_to(self, logits: Tensor) -> list[Operation]:
        """The operations that the logits depend on. A module may have side results."""
        reached, waiting = set(), [logits.grad_fn]
        while waiting:
            node = waiting.pop()
            if node is not None and node not in reached:
                reached.add(node)
                waiting.extend(earlier for earlier, _ in node.next_functions)
        return [step for step in self.operations if step.output.grad_fn in reached]

    @contextmanager
    def following(self, rules: Rules) -> Iterator[None]:
        self.rules = rules
        try:
            yield
        finally:
            self.rules, self.signals = None, {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        sources = [self.origins[id(t)] for t in tensors_in([*args, *kwargs.values()]) if id(t) in self.origins]
        if not sources:
            return func(*args, **kwargs)
        name = name_of(func)
        kind, depth = _KINDS.get(name, (None, None))[len(sources) > 1], max(source.depth for source in sources)
        if name.endswith(("div", "divide")) and id(args[0]) not in self.origins:
            kind = None
        unknown = next((source.unknown for source in sources if source.unknown), None if kind else name)
        mixes = any(source.is_weights for source in sources)
        is_weights = name == "softmax" or (mixes and kind in ("move", "affine"))
        record = partial(self._record, partial(Operation, kind, name, depth=depth, mixes=mixes))  # type: ignore[arg-type]
        if kind in (None, "move"):
            result, maker = func(*args, **kwargs), None
        elif (plain := out_of_place(func, kwargs)) is None:
            result, maker = record(func, args, kwargs)
        else:  # the rules still need the old values
            old = args[0].clone()
            origin = self.origins.get(id(args[0]))
            if origin:
                self.origins[id(old)] = origin._replace(tensor=old)
                if origin.maker:
                    origin.maker.output = old
            result = args[0].copy_(record(plain[0], (old, *args[1:]), plain[1])[0])
            maker = None
        for tensor in tensors_in(args[0] if name == "setitem" else result):
            if tensor.requires_grad and (kind != "move" or id(tensor) not in self.origins):
                self.origins[id(tensor)] = _Origin(tensor, depth + (kind == "layer"), unknown, maker, is_weights)
        return result

    def _record(self, describe: Any, func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Operation | None]:
        inputs: list[Tensor] = []

        def alias(tensor: Tensor) -> Tensor:
            """A view for this use alone, so that its hook sees no other use's gradient."""
            if id(tensor) not in self.origins:
                return tensor
            inputs.append(tensor.view_as(tensor))
            return inputs[-1]

        args, kwargs = _swapped(args, alias), _swapped(kwargs, alias)
        result = func(*args, **kwargs)
        output = next(tensors_in(result))
        if not output.requires_grad or output is inputs[0]:
            return result, None
        number, tape = len(self.operations), weakref.ref(self)  # a graph must not keep its own tape alive
        self.operations.append(describe(func, args, kwargs, inputs, output))
        output.register_hook(partial(_enter, tape, number))
        for index, operand in enumerate(inputs):
            operand.register_hook(partial(_leave, tape, number, index))
        return result, self.operations[-1]


def _enter(reference: weakref.ref[Tape], number: int, signal: Tensor | None) -> Tensor | None:
    tape = reference()
    if tape is None or tape.rules is None or signal is None:
        return None
    tape.signals[number] = signal
    return tape.rules.entering(tape.operations[number], signal).to(signal.dtype)


def _leave(reference: weakref.ref[Tape], number: int, index: int, pulled: Tensor | None) -> Tensor | None:
    tape = reference()
    if tape is None or tape.rules is None or pulled is None:
        return None
    operation = tape.operations[number]
    rules, tape.rules = tape.rules, None  # a rule may ask autograd about its own operation
    try:
        rule = getattr(rules, operation.kind, None)
        return rule and rule(operation, index, tape.signals[number], pulled).sum_to_size(pulled.shape).to(pulled.dtype)
    finally:
        tape.rules = rules


def _swapped(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {key: _swapped(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_swapped(item, change) for item in value)
    return change(value) if isinstance(value, Tensor) else value
