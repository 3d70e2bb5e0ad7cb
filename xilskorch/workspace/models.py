"""A spec's models: the first one that it describes, and those that were saved since."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from .._utils.memory import with_latest
from ..callbacks import EachStep, count_steps
from ..data.split import Split
from ..estimators.by_task import load_model
from ..estimators.with_terms import XILEstimator
from ..experiments.data import as_the_spec_has_it
from ..experiments.table_defaults import against_overfitting
from .revisions import Revision, Revisions

Advance = Callable[[float], Any]  # it is told each step's share of the work


class Models:
    """`fresh` is the spec's estimator, which is never fitted. `untrained` is a copy of it whose module has its size."""

    def __init__(self, fresh: XILEstimator, train: Split, revisions: Revisions) -> None:
        self.fresh, self.train, self.revisions = fresh, train, revisions
        self.untrained = as_the_spec_has_it(clone(fresh).fit(train.X, train.y, xil=[], epochs=0), fresh, train)
        self.in_memory: dict[int, XILEstimator] = {}

    def get(self, number: int | None = None) -> XILEstimator:
        """A saved model, by default the current one, with the spec's parameters. The last two stay in memory."""
        number = self.revisions.index.current if number is None else number
        self.revisions.require(number)
        if number not in self.in_memory:
            params = clone(self.fresh).get_params(deep=False)
            params = {key: value for key, value in params.items() if not key.startswith("module")}
            net = load_model(self.revisions.path(number), self.untrained.module_, **params)
            self.in_memory = with_latest(self.in_memory, number, net)
        return self.in_memory[number]

    def add(self, net: XILEstimator, revision: Revision) -> None:
        self.revisions.add(as_the_spec_has_it(net, self.fresh, self.train), revision)

    def callbacks(self, epochs: int, advance: Advance) -> list[Any]:
        """The spec's, and one that calls `advance`."""
        share = 1 / count_steps(self.fresh, len(self.train), epochs)
        return [*(self.fresh.callbacks or []), EachStep(lambda: advance(share))]

    def train_plainly(self, advance: Advance, tunes: bool) -> XILEstimator:
        net = clone(self.fresh)
        if tunes:
            unmarked = replace(self.train, masks=None, reward_masks=None)
            net.set_params(**against_overfitting(clone(net).set_params(xil=[]), unmarked))
        return net.set_params(callbacks=self.callbacks(net.max_epochs, advance)).fit(self.train.X, self.train.y, xil=[])
