"""What an explainer may ask of a model."""

from collections.abc import Callable
from typing import NamedTuple

from ..probe import Operation, Probe
from ..probe.axes import layer_named


class Requirement(NamedTuple):
    text: str
    holds: Callable[[Probe], object]
    detail: Callable[[Probe], str] = lambda probe: ""


def _has_placed_tokens(probe: Probe) -> bool:
    transformer = probe.network.traits.transformer
    return transformer is not None and transformer.grid is not None


def _has_layer(probe: Probe) -> bool:
    traits = probe.network.traits
    if traits.default_layer == "stage":
        return layer_named(probe.network, probe.batch, None) is not None or traits.last_convolution is not None
    return traits.default_layer is not None


def final_pooling(probe: Probe) -> Operation | None:
    """The mean over all positions, if only one linear layer comes after it."""
    steps = [step for step in probe.tape.operations if step.kind not in ("affine", "softmax")]
    steps = steps[:-1] if steps and steps[-1].name == "sigmoid" else steps
    if [step.kind for step in steps[-2:]] != ["average", "layer"] or steps[-2].input.ndim < 3:
        return None
    pooling = steps[-2]
    channels = pooling.output.numel() // len(probe.batch)
    return pooling if channels in (pooling.input.shape[1], pooling.input.shape[-1]) else None


def _is_plain(probe: Probe) -> bool:
    steps = probe.tape.operations
    return all(
        step.kind not in ("product", "norm") and (step.kind != "activation" or step.name == "relu") for step in steps
    )


def _what_it_does(probe: Probe) -> str:
    return f", which {probe.network.task.in_words}"


LAYER = Requirement("a convolution, a transformer block or layer=", _has_layer)
ATTENTION = Requirement("self-attention over all tokens or patches", _has_placed_tokens)
STREAM = Requirement("a residual sum after each attention", lambda probe: probe.network.traits.has_stream)
PRE_NORM = Requirement(
    "layer norm before each attention, not after it", lambda probe: not any(block.norm for block in probe.blocks.found)
)
IMAGES = Requirement("images", lambda probe: probe.layout.is_image)
TOKENS = Requirement("token ids", lambda probe: probe.layout.is_tokens)
POOLED = Requirement("average pooling followed by one linear layer", final_pooling)
RULES = Requirement(
    "a rule for each operation",
    lambda probe: probe.tape.obstacle(probe.logits) is None,
    lambda probe: f", which runs {probe.tape.obstacle(probe.logits)}",
)
LOGITS = Requirement(
    "one output for each class", lambda probe: probe.network.traits.n_outputs == probe.network.n_logits
)
ONE_CLASS = Requirement("one class for each row", lambda probe: probe.has_one_class, _what_it_does)
PROBABILITIES = Requirement("probabilities", lambda probe: probe.network.task.name != "regression", _what_it_does)
RELU = Requirement("ReLU as the only nonlinearity", _is_plain)
CONVOLUTION = Requirement("a convolution", lambda probe: probe.network.traits.last_convolution is not None)
