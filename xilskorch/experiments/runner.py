"""Training and scoring each run of a spec with each seed."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid, StratifiedKFold
from skorch.callbacks import Callback

from ..classifier import XILClassifier
from ..datasets import Split
from ..feedback import WithMasks, is_text
from ..methods import parse_terms
from ..metrics import as_scorer, counterfactual_score, reliance_score, wr_details
from ..names import look_up
from ..plot import Page, show
from ..scorers import counterfactual_scorer, reliance_scorer, wr_scorer
from .build import at, build_explainers, build_net, load_data, parameter
from .files import SpecError
from .spec import Search, Spec

# Told what is going on, and what share of one job that has just completed.
Progress = Callable[[str, float], None]
_PICTURED_ROWS = 6


@dataclass
class Outcome:
    """One run with one seed."""

    scores: dict[str, Any]
    shown: Split  # a few test rows
    predictions: np.ndarray
    maps: dict[str, np.ndarray]
    page: Page | None = None  # for texts, in place of the maps


class Experiment:
    """A spec's jobs. `folder` is where its own classes and relative paths are found."""

    def __init__(self, spec: Spec, folder: Path) -> None:
        self.spec, self.folder = spec, folder.resolve()
        self.jobs = [(run, seed) for seed in spec.seeds for run in spec.runs]
        for section in (spec.data, *(run.data for run in spec.runs.values())):
            if isinstance(section.get("data_home"), str):
                section["data_home"] = str(self.folder / Path(section["data_home"]).expanduser())
        for section in (spec.model, *(run.model for run in spec.runs.values())):
            if (
                "pretrained" in section
                and (own := self.folder / Path(str(section["pretrained"])).expanduser()).is_dir()
            ):
                section["pretrained"] = str(own)

    def check(self) -> None:
        """Set up every run without training it, so that a bad spec fails at once."""
        with self._own_classes():
            explainers = build_explainers(self.spec)
            for run in self.spec.runs:
                train, _ = load_data(self.spec, run, self.spec.seeds[0])
                net, search = build_net(self.spec, run, self.spec.seeds[0]), self.spec.runs[run].search
                for candidate in self._candidates(net, run, search) if search else [net]:
                    trial = self._set_up(candidate, run, train)
                for number, explainer in enumerate(explainers.values()):
                    with at(f"evaluate.wr.{number}"):
                        trial.explain(train.X[:1], explainer)
                one_of_each = train[np.unique(train.y, return_index=True)[1]]
                for number, metric in enumerate(self.spec.evaluate.metrics):
                    with at(f"evaluate.metrics.{number}"):
                        as_scorer(metric)(trial, one_of_each.X, one_of_each.y)

    def _set_up(self, net: XILClassifier, run: str, train: Split) -> XILClassifier:
        """Fit for no epochs. If that fails, blame the setting without which it works."""

        def attempt(path: str, without: str | None = None) -> XILClassifier:
            with at(path):
                params = {key: value for key, value in clone(net).get_params(deep=False).items() if key != without}
                return XILClassifier(**params).set_params(verbose=0).fit(_carrier(train), train.y, epochs=0)

        try:
            return attempt(f"runs.{run}")
        except SpecError as error:
            for key in self.spec.settings(run).train:
                with suppress(SpecError):
                    attempt("", without=key)
                    break
            else:
                raise
            raise SpecError(f"{self.spec.path_of(run, 'train', key)}: {error.__cause__}") from None

    def run(self, run: str, seed: int, progress: Progress) -> Outcome:
        with self._own_classes():
            train, test = load_data(self.spec, run, seed)
            net, search = build_net(self.spec, run, seed), self.spec.runs[run].search
            n_fits = len(ParameterGrid(search.grid)) * (search.cv - 1) + 1 if search else 1
            steps = (
                n_fits * net.max_epochs * math.ceil(len(train) / (len(train) if net.batch_size < 0 else net.batch_size))
            )
            net.callbacks = [*(net.callbacks or []), _Tick(lambda: progress("training", 0.8 / steps))]
            start, chosen = time.perf_counter(), {}
            if search:
                searcher = self._searcher(net, run, search, seed).fit(_carrier(train), train.y)
                net = searcher.best_estimator_
                index = searcher.best_index_
                chosen = {"chosen": str(ParameterGrid(search.grid)[int(index)])}
            else:
                net.fit(_carrier(train), train.y)
            seconds = time.perf_counter() - start
            lams = {f"lam_{name}": term.lam for name, term in parse_terms(net.xil_).items()}
            scores = {"run": run, "seed": seed, **self._scores(net, train, test, progress), **lams, **chosen}
            shown = test[:_PICTURED_ROWS]
            outcome = Outcome(scores | {"fit_seconds": round(seconds, 2)}, shown, net.predict(shown.X), {})
            if explainers := build_explainers(self.spec):
                if is_text(shown.X):
                    outcome.page = show(net, shown.X, explainers)  # type: ignore[assignment]
                else:
                    outcome.maps = net.explain(shown.X, explainers)
            return outcome

    def _scores(self, net: XILClassifier, train: Split, test: Split, progress: Progress) -> dict[str, float]:
        progress("scoring", 0)
        scores = {
            "train_accuracy": net.score(train.X, train.y),
            "test_accuracy": net.score(test.X, test.y),
            **{f"test_{name}": as_scorer(name)(net, test.X, test.y) for name in self.spec.evaluate.metrics},
        }
        if test.masks is None:
            return scores
        size = min(self.spec.evaluate.rows, len(test))
        rows = test[np.sort(np.random.default_rng(0).choice(len(test), size, replace=False))]
        scores["counterfactual_accuracy"] = counterfactual_score(net, rows.X, rows.y, rows.masks)
        scores["reliance"] = reliance_score(net, rows.X, rows.masks)
        explainers = build_explainers(self.spec)
        blanks = {}
        for name, explainer in explainers.items():
            progress(f"scoring {name}", 0.2 / (len(explainers) + 1))
            result = wr_details(net, rows.X, rows.masks, explainer)
            scores[f"wr_{name}"], blanks[f"blank_{name}"] = result.score, result.n_blank / size
        return scores | blanks

    def _grid(self, run: str, search: Search) -> dict[str, list[Any]]:
        path = f"runs.{run}.search.grid"
        return {
            key: [parameter(key, value, f"{path}.{key}") for value in values] for key, values in search.grid.items()
        }

    def _candidates(self, net: XILClassifier, run: str, search: Search) -> list[XILClassifier]:
        self._searcher(net, run, search, seed=0)
        with at(f"runs.{run}.search.grid"):
            return [clone(net).set_params(**params) for params in ParameterGrid(self._grid(run, search))]

    def _searcher(self, net: XILClassifier, run: str, search: Search, seed: int) -> GridSearchCV:
        measures = {
            "counterfactual_accuracy": counterfactual_scorer(),
            "accuracy": "accuracy",
            "reliance": reliance_scorer(),
            **{f"wr_{name}": wr_scorer(explainer) for name, explainer in build_explainers(self.spec).items()},
            **{f"counterfactual_{name}": counterfactual_scorer(name) for name in self.spec.evaluate.metrics},
            **{name: as_scorer(name) for name in self.spec.evaluate.metrics},
        }
        with at(f"runs.{run}.search.refit"):
            scoring = look_up("measure", search.refit, measures)
        folds = StratifiedKFold(search.cv, shuffle=True, random_state=seed)
        return GridSearchCV(net, self._grid(run, search), scoring=scoring, cv=folds)

    @contextmanager
    def _own_classes(self) -> Iterator[None]:
        sys.path.insert(0, str(self.folder))
        try:
            yield
        finally:
            sys.path.remove(str(self.folder))


class _Tick(Callback):
    def __init__(self, tick: Callable[[], None]) -> None:
        self.tick = tick

    def on_batch_end(self, net: Any, training: bool = False, **kwargs: Any) -> None:
        if training:
            self.tick()


def _carrier(split: Split) -> WithMasks:
    return WithMasks(split.X, split.masks, split.reward_masks)
