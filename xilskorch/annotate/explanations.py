"""A model's answer for one row, and what it looked at."""

import base64
from typing import Any

import numpy as np

from .._utils.names import look_up
from ..evaluation.context import examining
from ..evaluation.explaining import by_name, suited
from ..experiments.build import build_explainers, importing_from, spec_errors_at
from ..plot.figures import strength
from ..workspace import Workspace
from .views import View
from .worker import Length, Worker

_OFFERED = "input_x_gradient", "saliency", "grad_cam", "integrated_gradients", "attention_rollout", "occlusion", "lime"


class Explanations:
    """`explainers` are the usual ones that suit the model, and the spec's, which must."""

    def __init__(self, workspace: Workspace, worker: Worker) -> None:
        self.models, self.worker = workspace.models, worker
        net, X = self.models.untrained, workspace.train.X[:2]
        first = ["saliency"] if workspace.train.modality.kind == "text" else []  # a word's signed terms mostly cancel
        with examining(net, X) as context:
            usual = by_name(suited(context, [*dict.fromkeys([*first, *_OFFERED])]))
        with importing_from(workspace.path.resolve().parent):
            of_spec = build_explainers(workspace.spec)
        for number, explainer in enumerate(of_spec.values()):
            with spec_errors_at(f"evaluate.wr.{number}"):
                net.explain(X[:1], explainer)
        self.explainers = usual | of_spec

    def of(self, view: View, row: int, name: str, model: int | None) -> dict[str, Any]:
        """The map comes as signed bytes."""

        def work() -> dict[str, Any]:
            net, X = self.models.get(model), view.rows.X[row : row + 1]
            with examining(net, X) as context:
                ((prediction, probability),) = net.task.sayings(context.answers)
            weights = view.weights(row, net.explain(X, look_up("explainer", name, self.explainers))[0])
            return {
                "prediction": prediction,
                "probability": probability,
                "weights": base64.b64encode(np.round(127 * strength(weights)).astype(np.int8).tobytes()).decode(),
            }

        return self.worker.submit(work, Length.EXPLANATION).result()
