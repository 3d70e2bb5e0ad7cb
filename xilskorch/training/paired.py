"""A step whose terms need logits alone, so that the rows and their refills run in one pass."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .._utils.devices import to_device
from ..data.batch import Batch
from ..data.weights import weighted_mean
from ..methods.counterfactual import CE, OnRefills, Pairs
from ..probe import Network
from .sampling import FeedbackSampler
from .weighting import TermWeights

_MOST_REPLACED = 0.75


class Plan(NamedTuple):
    """How many rows of a batch run refilled only, and how many run both as they are and refilled."""

    n_replaced: int
    n_pairs: int

    @classmethod
    def of(cls, weights: TermWeights, sampler: FeedbackSampler, batch_size: int) -> Self:
        # Fewer pairs than a quarter of a small batch make `consistency` too noisy.
        n_pairs = max(min(math.ceil(batch_size / 4), 16), batch_size // 8)
        if sampler.may_replace:
            names = [name for name, term in weights.terms.items() if isinstance(term.method, CE)]
            lam = sum(float(weights.lam(name, sampler)) for name in names)
            return cls(int(batch_size * min(lam / (1 + lam), _MOST_REPLACED)), n_pairs)
        if weights.is_fine_tuned or sampler.coverage.whole_words:  # there the rows as they are teach next to nothing
            return cls(0, max(n_pairs, min(batch_size, 32)))
        return cls(0, n_pairs)


class PairedStep:
    """Runs `rows`, which are as they were read, and the refills that `plan` asks for.

    Attributes
    ----------
    logits : Tensor of shape (N, K)
        In the batch's order. A replaced row has those of its refill.
    unchanged : Tensor or None
        The positions of the rows that ran as they are, if not all did.
    """

    is_training = True

    def __init__(
        self, methods: Mapping[str, OnRefills], sampler: FeedbackSampler, network: Network, rows: Batch, plan: Plan
    ) -> None:
        self.methods, self.sampler, self.network = methods, sampler, network
        refiller, size = sampler.refiller, len(rows)
        self.batch = batch = refiller.augment(network.prepare(rows))
        n_replaced, n_pairs = plan

        order = to_device(torch.from_numpy(refiller.rng.permutation(size)), network.device)
        unchanged, in_place = order.split([size - n_replaced, n_replaced])
        self.paired = self._to_pair(unchanged, n_pairs)
        self.unchanged = unchanged if n_replaced else None

        chosen = sampler.weighed(batch.take(torch.cat([in_place, self.paired])))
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
        values, weights = {name: method.of(pairs) for name, method in self.methods.items()}, self.refills.sample_weight
        return {
            name: weighted_mean(per_row, None if weights is None else weights[-len(per_row) :])
            for name, per_row in values.items()
        }

    def _to_pair(self, candidates: Tensor, count: int) -> Tensor:
        """Choosing a rare class more often has the same mean as weighing its few rows up, and far less noise."""
        weights = self.sampler.weighed(self.batch).weights
        if weights is None:
            return candidates[:count]
        odds = weights[candidates].cumsum(0)
        draws = self.sampler.refiller.uniform((count,), odds.device) * odds[-1]
        return candidates[torch.searchsorted(odds, draws.to(odds)).clamp_max(len(odds) - 1)]
