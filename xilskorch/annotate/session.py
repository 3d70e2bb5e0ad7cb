"""What the page can ask for: rows to look at, explanations, suggestions and revisions."""

import base64
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.names import look_up
from ..data.split import Split
from ..evaluation.context import examining
from ..evaluation.explaining import by_name, suited
from ..evaluation.proof import comparison
from ..experiments.build import build_explainers, build_net, importing_from, spec_errors_at
from ..experiments.data import Data, marked, require_test_rows, warn_of_strays
from ..experiments.proving import proof_rows
from ..experiments.spec import Run, Spec
from ..experiments.spec_file import SpecError
from ..experiments.table_defaults import is_tuned
from ..interaction import STRATEGIES, FeedbackLoop, Marking
from ..plot.figures import strength
from .background import BackgroundJob
from .mark_editor import MarkEditor
from .models import SessionModels
from .revisions import Revision, Revisions
from .suggestions import Suggestions
from .worker import Length, Worker

_RUN = "annotate"
_OFFERED = "input_x_gradient", "saliency", "grad_cam", "integrated_gradients", "attention_rollout", "occlusion", "lime"
_SHOWN = "accuracy", "reliance", "counterfactual_accuracy"


class AnnotationSession:
    """It uses a spec's own `data`, `model` and `train`, and its first seed. Bad settings fail when it is made."""

    def __init__(self, spec: Spec, path: Path, folder: Path) -> None:
        if not spec.feedback:
            raise SpecError("feedback: annotate needs a file to write to. Give its path, or leave this key out.")
        self.spec, self.title, self.seed = spec.model_copy(update={"runs": {_RUN: Run()}}), path.stem, spec.seeds[0]
        self.data, self.worker = Data(self.spec), Worker()
        self.job = BackgroundJob(self.worker)
        settings = json.loads(json.dumps({"data": spec.data, "model": spec.model, "seed": self.seed}, default=str))
        self.spec.refuse_weights_in(folder)
        self.revisions = Revisions(folder, settings | {"weights": _stamp(spec.model.get("weights"))})
        with importing_from(path.resolve().parent):
            self.train, self.test = self._splits()
            fresh = build_net(self.spec, _RUN, self.seed, self.train)
            with spec_errors_at("model"):
                self.models = SessionModels(fresh, self.train, self.revisions)
            self.explainers = self._explainers()
        self.loop = FeedbackLoop(
            self.models.untrained,
            self.train.with_masks,
            self.train.y,
            feedback=self.data.feedback,
            random_state=self.seed,
        )
        self.loop.marking.names = self.train.names
        self.test_marking = Marking(self.data.feedback, self.test.X, self.test.names)
        warn_of_strays(self.data.feedback, [self.loop.marking, self.test_marking])
        self.editor = MarkEditor(self.train, self.loop.marking)
        self.suggestions = Suggestions(self.loop, self.train.modality)

    # What the page asks

    def state(self) -> dict[str, Any]:
        job, index = self.job.title, self.revisions.index  # in this order, so that an ended job comes with its model
        current = index.revisions[index.current].model_dump() | {"number": index.current} if index.revisions else None
        return {
            "title": self.title,
            "kind": self.editor.view.kind,
            "epochs": self.models.fresh.max_epochs,
            "explainers": [*self.explainers],
            "strategies": [*STRATEGIES],
            "marked": self.editor.marking.annotated,
            "job": job,
            "progress": min(self.job.progress, 1),
            "error": self.job.error,
            "model": current,
            "path": str(self.revisions.path(index.current)),
        }

    def select(self, strategy: str, n: int) -> list[int]:
        """Rows that were neither shown nor marked, while there are any."""

        def choose() -> list[int]:
            annotated = self.editor.marking.annotated
            seen = [*dict.fromkeys([*self.loop.seen, *annotated])]
            self.loop.net, self.loop.seen = self.models.get(), seen if len(seen) < len(self.train) else annotated
            rows = self.loop.select(n, strategy).tolist()
            self.loop.seen += rows
            return rows

        return self.worker.submit(choose, Length.SELECTION).result()

    def explain(self, row: int, name: str, model: int | None) -> dict[str, Any]:
        """A model's answer, and its map as signed bytes."""

        def work() -> dict[str, Any]:
            net, X = self.models.get(model), self.train.X[row : row + 1]
            probabilities = net.predict_proba(X)[0]
            weights = self.editor.view.weights(row, net.explain(X, look_up("explainer", name, self.explainers))[0])
            return {
                "prediction": str(net.classes_[probabilities.argmax()]),
                "probability": float(probabilities.max()),
                "weights": base64.b64encode(np.round(127 * strength(weights)).astype(np.int8).tobytes()).decode(),
            }

        return self.worker.submit(work, Length.EXPLANATION).result()

    def suggest(self, row: int) -> dict[str, Any]:
        if self.editor.view.kind != "images":
            raise ValueError("Marks spread on images only.")
        return self.worker.submit(lambda: self.suggestions.for_row(row), Length.SPREADING).result()

    def begin(self) -> None:
        if not self.revisions.index.revisions:
            self.job.start("Training the first model", self._train_first)

    def revise(self, epochs: int) -> None:
        if not self.revisions.index.revisions:
            return self.begin()  # the first training was stopped
        return self.job.start("Revising", lambda: self._revise(epochs))

    def roll_back(self) -> None:
        with self.job.while_idle():
            index = self.revisions.index
            parent = index.revisions[index.current].parent if index.revisions else None
            if parent is None:
                raise ValueError("There is no revision to roll back.")
            self.revisions.return_to(parent)

    def stop(self) -> None:
        self.job.stop()

    # Setting up

    def _splits(self) -> tuple[Split, Split]:
        """Earlier models keep their test rows and their preprocessing. New rows are for training."""
        index, first = self.revisions.index, self.revisions.path(0)
        train, test = self.data.splits(_RUN, self.seed, index.test_keys, first if index.revisions else None)
        classes = [*map(str, np.unique(train.y))]
        if index.revisions and not (len(test) and classes == index.classes):
            self.revisions.forget()
            return self._splits()
        require_test_rows(test)
        self.revisions.index.classes = classes
        if train.preprocessing is None:  # bundled masks would leave nothing to mark, so they serve the scores only
            return replace(train, masks=None, reward_masks=None), test
        if index.test_keys is None:
            index.test_keys = Marking(self.data.feedback, test.X).keys
        return train, test

    def _explainers(self) -> dict[str, Any]:
        """The usual ones that suit the model, and the spec's, which must."""
        net, X = self.models.untrained, self.train.X[:2]
        first = ["saliency"] if self.train.modality.kind == "text" else []  # a word's signed terms mostly cancel
        with examining(net, X) as context:
            usual = by_name(suited(context, [*dict.fromkeys([*first, *_OFFERED])]))
        of_spec = build_explainers(self.spec)
        for number, explainer in enumerate(of_spec.values()):
            with spec_errors_at(f"evaluate.wr.{number}"):
                net.explain(X[:1], explainer)
        return usual | of_spec

    # In the worker

    def _train_first(self) -> None:
        """A model with `weights` is taken as it is."""
        has_weights = _stamp(self.spec.model.get("weights")) is not None
        tunes = is_tuned(self.spec.settings(_RUN), self.train)
        net = self.models.untrained if has_weights else self.models.train_plainly(self.job.advance, tunes)
        self.models.add(net, Revision(after={"accuracy": net.score(self.test.X, self.test.y)}))

    def _revise(self, epochs: int) -> None:
        parent, annotations = self.revisions.index.current, len(self.data.feedback)
        self.loop.net = before = self.models.get()
        train, test = marked(self.train, self.editor.marking), marked(self.test, self.test_marking)
        after = self.loop.revise(max_epochs=epochs, callbacks=self.models.callbacks(epochs, self.job.advance)).net
        self.loop.earlier.clear()
        self.job.title = "Scoring"
        held_out = proof_rows(train, test, after.spread)
        evidence = [held_out.evidence(net, self.spec.evaluate.rows) for net in (before, after)]
        table = comparison(*evidence, doubt=held_out.doubt)
        revision = Revision(
            parent=parent,
            annotations=annotations,
            measured_on=f"{evidence[1].is_tested.sum()} test rows",
            **table.filter(_SHOWN, axis=0)[["before", "after"]].to_dict(),
            **table.attrs,
        )
        self.models.add(after, revision)
        self.loop.net = self.models.get()  # without the optimizer's state


def _stamp(weights: Any) -> list[int] | None:
    """It changes when the file is replaced."""
    found = Path(weights).stat() if isinstance(weights, str) and Path(weights).is_file() else None
    return None if found is None else [found.st_size, found.st_mtime_ns]
