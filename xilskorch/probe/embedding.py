"""The places where a module looks up the tokens of X, as one differentiable input."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Call(NamedTuple):
    """One call of a table, as the trial pass saw it."""

    table: str
    ids: Tensor
    output: Tensor


class Lookup(NamedTuple):
    """A call that reads X, which the module may also have padded or cut on the right."""

    table: str
    call: int  # its number among the calls of that table
    sequence_first: bool
    shift: int  # a decoder reads each token one position later
    source: int  # the position in `Embedding.tables` of the table that has these vectors

    def by_row(self, values: Tensor) -> Tensor:
        """The call's ids or vectors with their rows first. Applied again, it turns that back."""
        return values.transpose(0, 1) if self.sequence_first else values

    def with_vectors(self, output: Tensor, vectors: Tensor) -> Tensor:
        """The call's output, with `vectors` wherever it holds a token of X."""
        own = self.by_row(output)
        if not self.shift and own.shape == vectors.shape:
            return self.by_row(vectors).clone(memory_format=torch.contiguous_format)
        end = min(own.shape[1], self.shift + vectors.shape[1])
        joined = torch.cat([own[:, : self.shift], vectors[:, : end - self.shift], own[:, end:]], 1)
        return self.by_row(joined).contiguous()


@dataclass(frozen=True)
class Embedding:
    """A token's vector is what `tables` hold for it, side by side. Tied tables count once."""

    tables: tuple[str, ...]
    widths: tuple[int, ...]
    n_tokens: int
    lookups: tuple[Lookup, ...]

    @classmethod
    def of(cls, module: nn.Module, x: Tensor, calls: list[Call]) -> Embedding | None:
        numbers, readings = Counter[str](), []
        for call in calls:
            layouts = product((0, 1), (False, True) if x.ndim == 2 else (False,))
            for shift, sequence_first in layouts:
                lookup = Lookup(call.table, numbers[call.table], sequence_first, shift, 0)
                if _reads(call, lookup, x):
                    readings.append(lookup)
                    break
            numbers[call.table] += 1
        readings = [one for one in readings if _depends_on_ids(module.get_submodule(one.table), x)] or readings[:1]
        if all(lookup.shift for lookup in readings):
            return None

        def size(lookup: Lookup) -> int:
            return len(module.get_submodule(lookup.table).weight)  # type: ignore[arg-type]

        tables, vectors, lookups = list[str](), list[Tensor](), []
        for lookup in readings:
            if size(lookup) < max(map(size, readings)):  # positions that happen to equal the ids
                continue
            own = module.get_submodule(lookup.table).forward(x)
            source = next((place for place, other in enumerate(vectors) if own.equal(other)), len(vectors))
            if source == len(vectors):
                tables.append(lookup.table)
                vectors.append(own)
            lookups.append(lookup._replace(source=source))
        return cls(tuple(tables), tuple(own.shape[-1] for own in vectors), size(lookups[0]), tuple(lookups))

    @property
    def has_decoder(self) -> bool:
        return any(lookup.shift for lookup in self.lookups)

    def vectors(self, module: nn.Module, ids: Tensor) -> Tensor:
        parts = [module.get_submodule(name).forward(ids) for name in self.tables]
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)

    @contextmanager
    def tapped(self, module: nn.Module, ids: Tensor, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """In this block, the vectors of `ids` go through `change` once, and every lookup gives the result."""
        numbers, changed = Counter[str](), list[Tensor]()

        def hook(name: str, table: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> Tensor:
            numbers[name] += 1
            lookup = next((one for one in self.lookups if (one.table, one.call + 1) == (name, numbers[name])), None)
            if lookup is None:
                return output
            if not changed:
                is_whole = len(self.tables) == 1 and not (lookup.shift or lookup.sequence_first)
                inputs = change(output if is_whole and output.shape[:-1] == ids.shape else self.vectors(module, ids))
                changed.extend([inputs] if len(self.tables) == 1 else inputs.split(self.widths, -1))
            return lookup.with_vectors(output, changed[lookup.source])

        with ExitStack() as stack:
            for name in {lookup.table for lookup in self.lookups}:
                stack.enter_context(module.get_submodule(name).register_forward_hook(partial(hook, name)))
            yield


def _reads(call: Call, lookup: Lookup, x: Tensor) -> bool:
    if call.output.shape[:-1] != call.ids.shape or call.ids.ndim != x.ndim:
        return False
    if x.ndim == 1:
        return not lookup.shift and call.ids.equal(x)
    ids = lookup.by_row(call.ids)[:, lookup.shift :]
    common = min(ids.shape[1], x.shape[1])
    is_most_of_x = 2 * common >= x.shape[1] and common > 0
    return is_most_of_x and ids[:, :common].equal(x[:, :common])


def _depends_on_ids(table: nn.Module, x: Tensor) -> bool:
    """A table of positions may be handed X for its shape alone."""
    return not table.forward(x).equal(table.forward((x == 0).to(x)))
