"""A step whose terms need logits alone, so that the rows and their refills run in one pass."""

import math
from dataclasses import replace
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor

from .._utils.devices import to_device
from ..data.batch import Batch
from ..methods.counterfactual import CE, OnRefills, Pairs
from ..probe import Network
from .active import ActiveTerms

_MOST_REPLACED = 0.75


class Plan(NamedTuple):
    """How many rows of a batch run refilled only, and how many run both as they are and refilled."""

    n_replaced: int
    n_pairs: int

    @classmethod
    def of(cls, terms: ActiveTerms, batch_size: int) -> Self:
        # Fewer pairs than a quarter of a small batch make `consistency` too noisy.
        n_pairs = max(min(math.ceil(batch_size / 4), 16), batch_size // 8)
        if terms.sampler.may_replace:
            lam = sum(float(terms.lam(name)) for name, method in terms.methods.items() if isinstance(method, CE))
            return cls(int(batch_size * min(lam / (1 + lam), _MOST_REPLACED)), n_pairs)
        if terms.weights.is_fine_tuned or terms.sampler.coverage.whole_words:
            return cls(0, max(n_pairs, min(batch_size, 32)))  # there the rows as they are teach next to nothing
        return cls(0, n_pairs)


class PairedStep:
    """Runs `rows`, which are as they were read, and the refills that their `Plan` asks for.

    Attributes
    ----------
    logits : Tensor of shape (N, K)
        In the batch's order. A replaced row has those of its refill.
    unchanged : Tensor or None
        The positions of the rows that ran as they are, if not all did.
    """

    is_training = True

    def __init__(self, terms: ActiveTerms, network: Network, rows: Batch) -> None:
        self.methods = methods = cast(dict[str, OnRefills], terms.methods)
        self.sampler, self.network = terms.sampler, network
        refiller, size = self.sampler.refiller, len(rows)
        self.batch = batch = refiller.augment(network.prepare(rows))
        n_replaced, n_pairs = Plan.of(terms, size)

        order = to_device(torch.from_numpy(refiller.rng.permutation(size)), network.device)
        unchanged, in_place = order.split([size - n_replaced, n_replaced])
        self.paired = self._to_pair(unchanged, n_pairs)
        self.unchanged = unchanged if n_replaced else None

        chosen = self.sampler.weighed(batch.take(torch.cat([in_place, self.paired])))
        if chosen.weights is not None:
            chosen.weights[n_replaced:] = 1  # these were chosen by their weight
        self.refills = refiller.refill(refiller.lend(chosen), next(iter(methods.values())).refill)

        def joined(own: Tensor, refilled: Tensor) -> Tensor:
            own = own.index_copy(0, in_place, refilled[:n_replaced]) if n_replaced else own
            return torch.cat([own, refilled[n_replaced:]])

        others = {key: joined(values, self.refills.others[key]) for key, values in batch.others.items()}
        logits = network(replace(batch, x=joined(batch.x, self.refills.x), others=others), eager=False, main=True)
        self.logits, of_pairs = logits.split([size, len(self.paired)])
        self.refilled = torch.cat([self.logits.index_select(0, in_place), of_pairs]) if n_replaced else of_pairs

    def values(self) -> dict[str, Tensor]:
        pairs = Pairs(self.network.task, self.refills, self.logits.index_select(0, self.paired), self.refilled)
        return {name: pairs.mean(method.of(pairs)) for name, method in self.methods.items()}

    def _to_pair(self, candidates: Tensor, count: int) -> Tensor:
        """Choosing a rare class more often has the same mean as weighing its few rows up, and far less noise."""
        weights = self.sampler.weighed(self.batch).weights
        if weights is None:
            return candidates[:count]
        odds = weights[candidates].cumsum(0)
        draws = self.sampler.refiller.uniform((count,), odds.device) * odds[-1]
        return candidates[torch.searchsorted(odds, draws.to(odds)).clamp_max(len(odds) - 1)]
