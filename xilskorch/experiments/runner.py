"""Training and scoring each run of a spec with each seed."""

import copy
import platform
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid, StratifiedGroupKFold, StratifiedKFold
from threadpoolctl import ThreadpoolController

from .._utils.names import look_up
from ..callbacks import EachStep, count_steps
from ..data.split import Split
from ..data.task import TASKS
from ..estimators.with_terms import XILEstimator
from ..evaluation.context import examining
from ..evaluation.metrics import as_scorer, floor_of, wrong_reason_of
from ..evaluation.proof import Evidence, measures_of
from ..evaluation.scorers import counterfactual_scorer, reliance_scorer, wr_scorer
from ..interaction import terms_for
from ..plot import Page, Panel, show
from ..storage import dumps
from ..training.terms import parse_terms
from .build import build_explainers, build_net, importing_from, parameter, spec_errors_at
from .data import Data, as_the_spec_has_it, require_test_rows
from .inputs import library
from .outcome import Failure, Files, as_files
from .proving import main_score, proof_rows
from .spec import Job, Search, Spec
from .spec_file import SpecError
from .table_defaults import against_overfitting, is_tuned, without_marked_columns

# Told what is going on, and what share of one job that has just completed.
Progress = Callable[[str, float], None]
_PICTURED_ROWS, _FLOOR_ROWS, _TRIED_ROWS = 6, 200, 200


class _Searched(NamedTuple):
    chosen: dict[str, Any]
    candidates: list[dict[str, Any]]


class Experiment:
    """A spec's jobs. `folder` is where its own classes are found."""

    def __init__(self, spec: Spec, folder: Path) -> None:
        self.spec, self.folder, self.data = spec, folder.resolve(), Data(spec)
        self._dropped_scores: dict[str, dict[str, float]] = {}

    def check(self, jobs: Iterable[Job]) -> None:
        """Set up each of the jobs' runs without training it, so that a bad spec fails at once."""
        with importing_from(self.folder):
            explainers = build_explainers(self.spec)
            seeds: dict[str, int] = {}
            for job in jobs:
                seeds.setdefault(*job)
            for run, seed in seeds.items():
                train, test = self.data.with_feedback(run, seed)
                require_test_rows(test)
                net, search = self._net(run, seed, train), self.spec.runs[run].search
                for candidate in self._candidates(net, run, search, train) if search else [net]:
                    trial = self._set_up(candidate, run, train)
                for number, explainer in enumerate(explainers.values()):
                    with spec_errors_at(f"evaluate.wr.{number}"):
                        trial.explain(train.X[:1], explainer)
                is_of_classes = test.task == "classification"
                tried = test[np.unique(test.y, return_index=True)[1]] if is_of_classes else test[:_TRIED_ROWS]
                for number, metric in enumerate(self.spec.evaluate.metrics):
                    with spec_errors_at(f"evaluate.metrics.{number}"):
                        as_scorer(metric)(trial, tried.X, tried.y)

    def _net(self, run: str, seed: int, train: Split) -> XILEstimator:
        net = build_net(self.spec, run, seed, train)
        net.xil = terms_for(net.xil, self.data.feedback, train.with_masks)
        return net

    def _set_up(self, net: XILEstimator, run: str, train: Split) -> XILEstimator:
        """Fit for no epochs. If that fails, blame the setting without which it works."""

        def attempt(path: str, without: str | None = None) -> XILEstimator:
            with spec_errors_at(path):
                params = {key: value for key, value in clone(net).get_params(deep=False).items() if key != without}
                return type(net)(**params).set_params(verbose=0, spread=False).fit(train.with_masks, train.y, epochs=0)

        try:
            return attempt(self.spec.origin(run))
        except SpecError as error:
            for key in self.spec.settings(run).train:
                with suppress(SpecError):
                    attempt("", without=key)
                    break
            else:
                raise
            raise SpecError(f"{self.spec.path_of(run, 'train', key)}: {error.__cause__}") from None

    def attempt(self, job: Job, cores: int, progress: Progress) -> Files | Failure:
        """`cores` is what the job may use if the spec leaves that open."""
        try:
            with importing_from(self.folder), _using(cores if self.spec.threads == "all" else self.spec.threads):
                return self._run(*job, progress)
        except (ValueError, FloatingPointError) as error:
            return Failure(str(error), traceback.format_exc())
        except (Exception, SystemExit) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            message = f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {error}"
            return Failure(message, traceback.format_exc())

    def _run(self, run: str, seed: int, progress: Progress) -> Files:
        started = time.perf_counter()
        train, test = self.data.with_feedback(run, seed)
        start = time.perf_counter()
        net, search = self._fit(run, seed, train, progress)
        seconds = {"fit_seconds": round(time.perf_counter() - start, 2)}
        lams = {f"lam_{name}": term.lam for name, term in parse_terms(net.xil_).items()}
        chosen = {"chosen": str(search.chosen)} if search else {}
        progress("scoring", 0)
        held_out = proof_rows(train, test, net.spread)
        evidence = held_out.evidence(net, self.spec.evaluate.rows)
        scores = self._scores(net, train, test, evidence) | self._wr_scores(net, held_out.rows, progress)
        scores |= self._dropping(run, seed, train, test) if net.xil_ else {}
        record = {
            "scores": scores | lams | chosen | seconds,
            "search": search.candidates if search else [],
            "spread": [*map(str, net.spread_.values())],
            "doubt": held_out.doubt,
            "settings": self.spec.settings(run).model_dump(exclude_defaults=True),
            "seed": seed,
            "threads": torch.get_num_threads(),
            "versions": _versions() | _gpu_of(net),
        }
        try:
            model = dumps(net)
        except TypeError as error:
            model, record["model"] = None, f"It was not saved. {error}"
            warnings.warn(f"The model of {run} is not saved. {error}", stacklevel=2)
        picture = _picture(net, held_out.rows, build_explainers(self.spec))
        return as_files(
            record | {"seconds": time.perf_counter() - started},
            model,
            picture,
            evidence if len(train.marked) + len(test.marked) else None,
        )

    def _fit(self, run: str, seed: int, train: Split, progress: Progress) -> tuple[XILEstimator, _Searched | None]:
        net, search = self._net(run, seed, train), self.spec.runs[run].search
        tuned = against_overfitting(net, train) if is_tuned(self.spec.settings(run), train) else {}
        net.set_params(**tuned)
        n_fits = len(ParameterGrid(search.grid)) * (search.cv - 1) + 1 if search else 1
        steps, searched = n_fits * count_steps(net, len(train)), None
        unfitted = copy.copy(net)
        net.callbacks = [*(net.callbacks or []), EachStep(lambda: progress("training", 0.8 / steps))]
        if search:
            if train.task == "classification":
                net.classes = self._set_up(net, run, train).task.classes  # a fold may lack a rare class
            searcher = self._searcher(net, run, search, seed, train)
            net = searcher.fit(train.with_masks, train.y, groups=train.groups).best_estimator_
            grid, means = [*ParameterGrid(search.grid)], searcher.cv_results_["mean_test_score"]
            searched = _Searched(
                grid[searcher.best_index_], [params | {"score": mean} for params, mean in zip(grid, means, strict=True)]
            )
        else:
            net.fit(train.with_masks, train.y)
        return as_the_spec_has_it(net, unfitted, train), searched

    def _dropping(self, run: str, seed: int, train: Split, test: Split) -> dict[str, float]:
        """For a table, the scores of plain training without the marked columns. Runs share that fit."""
        found = without_marked_columns(train, test)
        if found is None:
            return {}
        (train, test), settings = found, self.spec.settings(run)
        plain = {key: value for key, value in settings.train.items() if not key.startswith("xil")}
        key = repr((settings.data, settings.model, plain, seed))
        if key not in self._dropped_scores:
            net = build_net(self.spec, run, seed, train).set_params(xil=[])
            if is_tuned(settings, train):
                net.set_params(**against_overfitting(net, train))
            net.fit(train.X, train.y)
            scores = {net.task.main_score: main_score(net, test)} | self._listed_scores(net, test)
            self._dropped_scores[key] = {f"dropped_{name}": score for name, score in scores.items()}
        return self._dropped_scores[key]

    def _scores(self, net: XILEstimator, train: Split, test: Split, evidence: Evidence) -> dict[str, float]:
        measures, main = measures_of(evidence), net.task.main_score
        return {
            f"train_{main}": main_score(net, train),
            **{f"test_{name}": measures[name].value for name in (main, "mean_absolute_error") if name in measures},
            **{f"test_{name}": score for name, score in self._listed_scores(net, test).items()},
            **{name: measures[name].value for name in (f"counterfactual_{main}", "reliance") if name in measures},
        }

    def _listed_scores(self, net: XILEstimator, test: Split) -> dict[str, float]:
        names = [name for name in self.spec.evaluate.metrics if name != net.task.main_score]
        return {name: as_scorer(name)(net, test.X, test.y) for name in names}

    def _wr_scores(self, net: XILEstimator, test: Split, progress: Progress) -> dict[str, float]:
        if not len(test.marked):
            return {}
        rows, scores = test.sample(self.spec.evaluate.rows), {}
        explainers = build_explainers(self.spec)
        blanks = {}
        for name, explainer in explainers.items():
            progress(f"scoring {name}", 0.2 / (len(explainers) + 1))
            with examining(net, rows.with_masks) as context:
                marked = context.annotated()
                result = wrong_reason_of(context, explainer, marked)
                blanks[f"floor_{name}"] = floor_of(context, explainer, marked[:: len(marked) // _FLOOR_ROWS + 1])
            scores[f"wr_{name}"], blanks[f"blank_{name}"] = result.score, result.n_blank / len(marked)
        return scores | blanks

    def _grid(self, run: str, search: Search) -> dict[str, list[Any]]:
        path = f"{self.spec.origin(run)}.search.grid"
        return {
            key: [parameter(key, value, f"{path}.{key}") for value in values] for key, values in search.grid.items()
        }

    def _candidates(self, net: XILEstimator, run: str, search: Search, train: Split) -> list[XILEstimator]:
        self._searcher(net, run, search, 0, train)
        with spec_errors_at(f"{self.spec.origin(run)}.search.grid"):
            return [clone(net).set_params(**params) for params in ParameterGrid(self._grid(run, search))]

    def _searcher(self, net: XILEstimator, run: str, search: Search, seed: int, train: Split) -> GridSearchCV:
        main = TASKS[train.task].main_score
        measures = {
            **dict.fromkeys(["counterfactual_accuracy", f"counterfactual_{main}"], counterfactual_scorer()),
            main: main,
            "reliance": reliance_scorer(),
            **{f"wr_{name}": wr_scorer(explainer) for name, explainer in build_explainers(self.spec).items()},
            **{f"counterfactual_{name}": counterfactual_scorer(name) for name in self.spec.evaluate.metrics},
            **{name: as_scorer(name) for name in self.spec.evaluate.metrics},
        }
        with spec_errors_at(f"{self.spec.origin(run)}.search.refit"):
            scoring = look_up("measure", search.refit, measures)
        splitter = StratifiedKFold if train.groups is None else StratifiedGroupKFold
        folds = splitter(search.cv, shuffle=True, random_state=seed)
        if train.task != "classification":
            folds = [*folds.split(train.strata, train.strata, train.groups)]
        return GridSearchCV(net, self._grid(run, search), scoring=scoring, cv=folds)


@contextmanager
def _using(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with _thread_pools().limit(limits=threads, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


_thread_pools = cache(ThreadpoolController)


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("torch", "skorch", "scikit-learn", "numpy")}
    return {"xilskorch": library(), "python": platform.python_version(), **packages}


def _gpu_of(net: XILEstimator) -> dict[str, str]:
    device = next(net.module_.parameters()).device
    return {"on": torch.cuda.get_device_name(device)} if device.type == "cuda" else {}


def _picture(net: XILEstimator, test: Split, explainers: dict[str, Any]) -> Panel | Page | None:
    """Rows with a mask come first. A table's picture shows the mean over many rows."""
    is_table = test.modality.kind == "table"
    shown = test[np.array([*dict.fromkeys([*test.marked, *range(len(test))])][: 200 if is_table else _PICTURED_ROWS])]
    if shown.modality.kind == "text":
        marks = shown.masks if len(shown.marked) else None
        return show(net, shown.X, explainers, marks, y=shown.y) if explainers else None  # type: ignore[return-value]
    maps = net.explain(shown.X, explainers) if explainers else {}
    masks = np.zeros(shown.X.shape, bool) if shown.masks is None else np.asarray(shown.masks)
    rows = Split(shown.X if is_table else np.asarray(shown.X), shown.written, np.broadcast_to(masks, shown.X.shape))
    said = np.array(net.task.written(net.predict(shown.X)))
    return Panel(rows, said, maps, is_exact=test.task != "regression") if maps or not is_table else None
