"""Training and scoring each run of a spec with each seed."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid, StratifiedGroupKFold, StratifiedKFold

from ..callbacks import EachStep, count_steps
from ..classifier import XILClassifier
from ..datasets import Split
from ..feedback import is_text
from ..interaction import terms_for
from ..methods import parse_terms
from ..metrics import as_scorer, counterfactual_score, reliance_score, wr_details
from ..names import look_up
from ..plot import Page, Panel, show
from ..scorers import counterfactual_scorer, reliance_scorer, wr_scorer
from .build import at, build_explainers, build_net, importing_from, parameter
from .data import Data, preprocessing_of
from .files import SpecError
from .spec import Search, Spec

# Told what is going on, and what share of one job that has just completed.
Progress = Callable[[str, float], None]
_PICTURED_ROWS = 6


@dataclass
class Outcome:
    """One run with one seed."""

    scores: dict[str, Any]
    picture: Panel | Page | None  # of a few test rows


class Experiment:
    """A spec's jobs. `folder` is where its own classes are found."""

    def __init__(self, spec: Spec, folder: Path) -> None:
        self.spec, self.folder, self.data = spec, folder.resolve(), Data(spec)
        self.jobs = [(run, seed) for seed in spec.seeds for run in spec.runs]

    def check(self) -> None:
        """Set up every run without training it, so that a bad spec fails at once."""
        with importing_from(self.folder):
            explainers = build_explainers(self.spec)
            for run in self.spec.runs:
                train, test = self.data.with_feedback(run, seed := self.spec.seeds[0])
                net, search = self._net(run, seed, train), self.spec.runs[run].search
                for candidate in self._candidates(net, run, search) if search else [net]:
                    trial = self._set_up(candidate, run, train)
                for number, explainer in enumerate(explainers.values()):
                    with at(f"evaluate.wr.{number}"):
                        trial.explain(train.X[:1], explainer)
                one_of_each = test[np.unique(test.y, return_index=True)[1]]
                for number, metric in enumerate(self.spec.evaluate.metrics):
                    with at(f"evaluate.metrics.{number}"):
                        as_scorer(metric)(trial, one_of_each.X, one_of_each.y)

    def _net(self, run: str, seed: int, train: Split) -> XILClassifier:
        net = build_net(self.spec, run, seed, train)
        net.xil = terms_for(net.xil, self.data.feedback, train.with_masks)
        return net

    def _set_up(self, net: XILClassifier, run: str, train: Split) -> XILClassifier:
        """Fit for no epochs. If that fails, blame the setting without which it works."""

        def attempt(path: str, without: str | None = None) -> XILClassifier:
            with at(path):
                params = {key: value for key, value in clone(net).get_params(deep=False).items() if key != without}
                return XILClassifier(**params).set_params(verbose=0).fit(train.with_masks, train.y, epochs=0)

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

    def run(self, run: str, seed: int, progress: Progress) -> tuple[Outcome, XILClassifier]:
        with importing_from(self.folder):
            train, test = self.data.with_feedback(run, seed)
            start = time.perf_counter()
            net, chosen = self._fit(run, seed, train, progress)
            seconds = {"fit_seconds": round(time.perf_counter() - start, 2)}
            lams = {f"lam_{name}": term.lam for name, term in parse_terms(net.xil_).items()}
            scores = {"run": run, "seed": seed, **self._scores(net, train, test, progress), **lams, **chosen, **seconds}
            return Outcome(scores, _picture(net, test, build_explainers(self.spec))), net

    def _fit(self, run: str, seed: int, train: Split, progress: Progress) -> tuple[XILClassifier, dict[str, str]]:
        """The model, and what its search chose."""
        net, search = self._net(run, seed, train), self.spec.runs[run].search
        n_fits = len(ParameterGrid(search.grid)) * (search.cv - 1) + 1 if search else 1
        steps, callbacks, options, chosen = (
            n_fits * count_steps(net, len(train)),
            net.callbacks,
            dict(net.module_options_),
            {},
        )
        net.callbacks = [*(callbacks or []), EachStep(lambda: progress("training", 0.8 / steps))]
        if search:
            net.classes = self._set_up(net, run, train).classes_  # a fold may lack a rare class
            searcher = self._searcher(net, run, search, seed, train.groups).fit(
                train.with_masks, train.y, groups=train.groups
            )
            net, chosen = (
                searcher.best_estimator_,
                {"chosen": str(ParameterGrid(search.grid)[int(searcher.best_index_)])},
            )
        else:
            net.fit(train.with_masks, train.y)
        net.callbacks, net.module_options_, net.preprocessing_ = callbacks, options, preprocessing_of(train)
        return net, chosen

    def _scores(self, net: XILClassifier, train: Split, test: Split, progress: Progress) -> dict[str, float]:
        progress("scoring", 0)
        scores = {
            "train_accuracy": net.score(train.X, train.y),
            "test_accuracy": net.score(test.X, test.y),
            **{f"test_{name}": as_scorer(name)(net, test.X, test.y) for name in self.spec.evaluate.metrics},
        }
        if not len(test.marked):
            if len((rows := train.sample(self.spec.evaluate.rows)).marked):
                scores["train_reliance"] = reliance_score(net, rows.X, rows.masks)
            return scores
        rows = test.sample(self.spec.evaluate.rows)
        scores["counterfactual_accuracy"] = counterfactual_score(net, rows.X, rows.y, rows.masks)
        scores["reliance"] = reliance_score(net, rows.X, rows.masks)
        explainers = build_explainers(self.spec)
        blanks = {}
        for name, explainer in explainers.items():
            progress(f"scoring {name}", 0.2 / (len(explainers) + 1))
            result = wr_details(net, rows.X, rows.masks, explainer)
            scores[f"wr_{name}"], blanks[f"blank_{name}"] = result.score, result.n_blank / len(rows.marked)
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

    def _searcher(self, net: XILClassifier, run: str, search: Search, seed: int, groups: Any = None) -> GridSearchCV:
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
        folds = (StratifiedKFold if groups is None else StratifiedGroupKFold)(
            search.cv, shuffle=True, random_state=seed
        )
        return GridSearchCV(net, self._grid(run, search), scoring=scoring, cv=folds)


def _picture(net: XILClassifier, test: Split, explainers: dict[str, Any]) -> Panel | Page | None:
    """Rows with a mask come first. A table's picture shows the mean over many rows."""
    is_table = test.cells is not None
    shown = test[np.array([*dict.fromkeys([*test.marked, *range(len(test))])][: 200 if is_table else _PICTURED_ROWS])]
    if is_text(shown.X):
        return show(net, shown.X, explainers) if explainers else None  # type: ignore[return-value]
    maps = net.explain(shown.X, explainers) if explainers else {}
    masks = np.zeros(shown.X.shape, bool) if shown.masks is None else np.asarray(shown.masks)
    rows = Split(shown.X if is_table else np.asarray(shown.X), shown.y, np.broadcast_to(masks, shown.X.shape))
    return Panel(rows, net.predict(shown.X), maps) if maps or not is_table else None
