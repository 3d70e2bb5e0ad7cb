"""Does an explainer tell what the model does?"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.stats import rankdata
from torch import Tensor, nn

from ..data.masks import to_array
from ..explainers import Explainer, with_map
from ..probe import Probe, logits_over
from .context import EvaluationContext, examining


class Faithfulness(NamedTuple):
    """Means over the rows. p is the probability of a row's predicted class, or the output for its number."""

    deletion: float  # the area under p as the top features are removed; lower is better
    insertion: float  # the area as they are put into an empty input; higher is better
    comprehensiveness: float  # p(x) − p(x without the top share); higher is better
    sufficiency: float  # p(x) − p(the top share alone); lower is better
    curves: pd.DataFrame  # p for deletion and insertion, by the share of features


def faithfulness(
    net: Any, X: Any, explainer: Any = "input_gradient", share: float = 0.2, *, n_steps: int = 10, baseline: float = 0.0
) -> Faithfulness:
    """Rank each row's features by its map, and see what the prediction does without them and with them alone.

    Parameters
    ----------
    net : estimator or nn.Module
        As in `explain`.
    X : any X of `XILClassifier`, with N rows
    explainer : str or Explainer, default="input_gradient"
    share : float, default=0.2
        The top share of the features, for comprehensiveness and sufficiency.
    n_steps : int, default=10
        The curves have a point at each multiple of 1/`n_steps`.
    baseline : float, default=0.0
        The value of a removed feature. A removed token has it as its embedding.

    Returns
    -------
    scores : Faithfulness
        A named tuple of `deletion`, `insertion`, `comprehensiveness`, `sufficiency` and `curves`.

    Examples
    --------
    >>> import numpy as np, torch
    >>> model = torch.nn.Linear(2, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0, 0], [1, 0]])  # it reads the first column alone
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> faithfulness(model, X, "saliency", share=0.5).sufficiency
    0.0
    """
    explainer = with_map(explainer)
    if not 0 < share < 1 or n_steps < 1:
        raise ValueError(f"share must lie between 0 and 1, and n_steps be 1 or more, but got {share} and {n_steps}.")
    steps = np.linspace(0, 1, n_steps + 1)
    with examining(net, X) as context:
        chunks = context.maps([explainer], np.arange(len(context.rows)))
        answers = torch.cat([_answers(probe, maps, [*steps, share], baseline) for (maps,), probe in chunks], dim=1)
    *points, (without, alone) = to_array(answers.double().mean(1)).reshape(-1, 2)
    curves = pd.DataFrame(points, pd.Index(steps, name="share"), ["deletion", "insertion"])
    (deletion, insertion), whole = np.trapezoid(curves, steps, axis=0), curves.deletion.iloc[0]
    return Faithfulness(float(deletion), float(insertion), float(whole - without), float(whole - alone), curves)


def _answers(probe: Probe, maps: Tensor, shares: list[float], baseline: float) -> Tensor:
    """p without the top features and with them alone, for each share in turn, `(2 · shares, N)`."""
    present = torch.ones_like(maps, dtype=torch.bool) if probe.present_in_map is None else probe.present_in_map
    order = maps.masked_fill(~present, -torch.inf).flatten(1).argsort(dim=1, descending=True, stable=True)
    ranks, sizes, x = order.argsort(1), present.flatten(1).sum(1, keepdim=True), probe.inputs.detach()

    def copies() -> Iterator[Tensor]:
        for share in shares:
            counts = (share * sizes.cpu().double() - 1e-9).ceil().long()
            top = (ranks < counts.to(ranks.device)).view_as(maps)
            yield from (x.masked_fill(probe.layout.from_map(part & present), baseline) for part in (top, ~top))

    return torch.stack([probe.probability(logits, probe.predicted) for logits in logits_over(probe, copies())]).cpu()


def randomisation_check(
    net: Any, X: Any, explainer: Any = "input_gradient", *, n_steps: int = 8, random_state: int = 0
) -> pd.Series:
    """How much the maps survive as a copy of the model is re-initialised, from the output down.

    Parameters
    ----------
    net : estimator or nn.Module
        As in `explain`.
    X : any X of `XILClassifier`, with N rows
    explainer : str or Explainer, default="input_gradient"
    n_steps : int, default=8
        The largest number of groups that the layers go in.
    random_state : int, default=0
        Seeds the new weights.

    Returns
    -------
    correlations : Series
        The mean rank correlation with the original maps, by the lowest layer that has been re-initialised. An explainer
        that depends on what was learned falls towards 0.

    Examples
    --------
    >>> import torch
    >>> from xilskorch.models import ConvNet
    >>> randomisation_check(ConvNet(), torch.rand(4, 1, 20, 20)).index.tolist()
    ['head', 'hidden', 'conv2', 'conv1']
    """
    explainer = with_map(explainer)
    with examining(net, X) as original:
        module, positions = copy.deepcopy(original.network.eager), np.arange(len(original.rows))
        context = replace(original, network=replace(original.network, module=module))
        targets = np.concatenate(
            [
                to_array(context.network.task.top_output(context.network(batch)))
                for _, batch in context.batches(positions)
            ]
        )
        before, layers, found = list(_ranks(context, explainer, targets)), _layers(context)[::-1], {}
        torch.manual_seed(random_state)
        for group in np.array_split(layers, min(max(n_steps, 1), len(layers))):
            for name in group:
                _reset(module.get_submodule(name))
            pairs = zip(before, _ranks(context, explainer, targets), strict=True)
            found[str(group[-1])] = float(np.mean([first @ second for first, second in pairs]))
    return pd.Series(found, name="rank_correlation").rename_axis("layer")


def _ranks(context: EvaluationContext, explainer: Explainer, targets: np.ndarray) -> Iterator[np.ndarray]:
    """Each row's ranks, centred and of length 1, or zero for a flat map."""
    for (maps,), probe in context.maps([explainer], np.arange(len(targets)), targets):
        for row, values in enumerate(maps):
            ranks = rankdata(to_array(values if probe.present_in_map is None else values[probe.present_in_map[row]]))
            ranks = (ranks - ranks.mean()).astype(np.float32)
            yield ranks / (np.linalg.norm(ranks) or 1)


def _layers(context: EvaluationContext) -> list[str]:
    """The modules that have parameters of their own, in the order in which they end."""
    module, ended = context.network.eager, dict[str, int]()
    for name, layer in module.named_modules():
        layer.register_forward_hook(lambda *_, name=name: ended.update({name: ended.get(name, len(ended))}))
    context.network(context.network.prepare(context.rows.head()))

    def turn(name: str) -> int:  # a layer that is never called, such as out_proj, goes with the one that holds it
        return ended[name] if name in ended else turn(name.rpartition(".")[0])

    return sorted((name for name, layer in module.named_modules() if [*layer.parameters(recurse=False)]), key=turn)


@torch.no_grad()
def _reset(layer: nn.Module) -> None:
    """A layer's own initialisation, or else noise of its weights' size."""
    reset = getattr(layer, "reset_parameters", None)
    if reset:
        reset()
        return
    for parameter in layer.parameters(recurse=False):
        parameter.normal_(0, float(parameter.square().mean().sqrt()))
