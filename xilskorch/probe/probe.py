"""One forward pass, with everything that explainers and methods read from it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, count
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..names import unknown
from ..refill import Donors, Refill, sized_like
from ..rows import Batch
from .decomposition import Decomposition
from .derivatives import linear
from .interceptor import CONVOLUTIONS, Interceptor
from .layout import Layout
from .network import Network
from .replay import Conditions


@dataclass(frozen=True)
class Needs:
    """What a probe must keep beyond the logits and the gradients in the input.

    Parameters
    ----------
    layers
        The layers whose output is read, by name. `None` stands for the last convolution.
    decomposition
        Whether the logits are split into the masked features' part and the rest.
    weight_gradients
        Whether a gradient in the weights is differentiated again. This only chooses faster kernels.
    """

    layers: tuple[str | None, ...] = ()
    decomposition: bool = False
    weight_gradients: bool = False

    def __or__(self, other: "Needs") -> "Needs":
        both: dict[str, Any] = {need: wanted or getattr(other, need) for need, wanted in vars(self).items()}
        return Needs(**both | {"layers": tuple(dict.fromkeys(self.layers + other.layers))})


class Probe:
    """A batch on its way through a network. It runs once, and each gradient is computed at most once.

    Attributes
    ----------
    logits : Tensor of shape (N, K)
    batch : Batch
        The rows, with their masks and, in training, each label's output as `target`.
    create_graph : bool
        Whether gradients keep their graph, so that a loss can be built on them.
    """

    def __init__(
        self,
        network: Network,
        batch: Batch,
        needs: Needs | None = None,
        *,
        create_graph: bool = False,
        donors: Donors | None = None,
        conditions: Conditions | None = None,
        inputs: Tensor | None = None,
    ) -> None:
        self.network, self.batch, self.needs = network, batch, needs or Needs()
        self.create_graph, self._donors = create_graph, donors
        self.conditions = conditions or Conditions(network)
        self._inputs: Tensor | None = None
        self._layers: dict[str | None, Tensor] = {}
        self._cache: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        parts = Decomposition() if self.needs.decomposition else None
        watchers = chain(
            [Interceptor({"linear": linear})] * self.needs.weight_gradients,
            [] if parts is None else [parts],
            [conditions.replaying() if conditions else self.conditions.recording()],
            map(self._tap, self.needs.layers),
        )
        with torch.enable_grad(), _twice_differentiable(network.eager):
            self.logits = self._run(batch, lambda own: self._enter(own if inputs is None else inputs, parts), watchers)
        self._masked_part = parts[self.logits] if parts is not None and self.logits in parts else None

    @property
    def inputs(self) -> Tensor:
        """What gradients are taken in: the rows of X, or the embeddings of their tokens."""
        if self._inputs is None:
            raise ValueError(
                "X holds integer ids, but no single nn.Embedding of the module looks up all of X, so there is "
                "no input to explain. Pass X as floats if it holds values, or use ce, which needs no gradient."
            )
        return self._inputs

    @property
    def donors(self) -> Donors:
        """The training rows, to draw refills and baselines from."""
        if self._donors is None:
            raise ValueError("A probe has rows to draw from in training only.")
        return self._donors

    @cached_property
    def layout(self) -> Layout:
        return Layout(tuple((self.batch.x if self._inputs is None else self._inputs).shape[1:]), self.network.traits)

    @cached_property
    def predicted(self) -> Tensor:
        return self.logits.argmax(1)

    @property
    def target(self) -> Tensor:
        """The output that belongs to each row's label."""
        if self.batch.target is None:
            raise ValueError("These rows have no labels. Use probe.predicted outside training.")
        return self.batch.target

    @cached_property
    def loss(self) -> Tensor:
        """−log p of each row's label."""
        return F.cross_entropy(self.logits, self.target, reduction="none")

    @cached_property
    def log_probability_sum(self) -> Tensor:
        return self.logits.log_softmax(1).sum(1)

    @property
    def masked_part(self) -> Tensor:
        """β, the masked features' share of the logits by contextual decomposition."""
        if self._masked_part is None:
            raise ValueError(
                "The logits were not decomposed. That takes Needs(decomposition=True), and a module that is "
                "plain Python: TorchScript hides its operations."
            )
        return self._masked_part

    def weighted_loss(self, logits: Tensor) -> Tensor:
        """−log p of each row's label under other logits, times its class's weight. Zero if the label may not hold."""
        loss = F.cross_entropy(logits, self.target, reduction="none")
        return loss if self.batch.weights is None else loss * self.batch.weights

    def inputs_of(self, batch: Batch) -> Tensor:
        """What `inputs` would be for other rows."""
        x, embedding = sized_like(batch.x, self.batch.x), self.network.traits.embedding
        return x if embedding is None else self.network.eager.get_submodule(embedding)(x)

    def uniform(self, shape: tuple[int, ...]) -> Tensor:
        """Random numbers in [0, 1) from the terms' own generator."""
        return self.donors.uniform(shape).to(self.inputs)

    def logit(self, target: Tensor) -> Tensor:
        """Each row's logit for its class in `target`."""
        return self._once(("logit", id(target)), lambda: self.logits.gather(1, target[:, None])[:, 0], target)

    def layer(self, name: str | None = None) -> Tensor:
        """The output of a layer that is listed in the needs. `None` is the last convolution.

        It may lie in channels-last memory, so reshape it with `flatten` or `reshape`, not with `view`.
        """
        if name not in self.needs.layers:
            raise ValueError(f"The layer {name!r} was not kept. Declare it: needs = Needs(layers=({name!r},)).")
        if name not in self._layers:
            raise ValueError(f"The layer {name!r} does not run in the module's forward. Choose one that does.")
        return self._layers[name]

    def gradient(self, score: Tensor, of: Tensor | None = None, *, create_graph: bool | None = None) -> Tensor:
        """The gradient of one score per row in `inputs`, or in a layer's output."""
        of = self.inputs if of is None else of
        graph = self.create_graph if create_graph is None else create_graph

        def differentiate() -> Tensor:
            gradient = None
            if score.requires_grad and of.requires_grad:
                seed = torch.ones_like(score)
                (gradient,) = torch.autograd.grad(score, of, seed, True, graph, allow_unused=True)
            if gradient is None:
                where = next((f"layer {name!r}" for name, kept in self._layers.items() if kept is of), "input")
                raise ValueError(
                    f"No gradient reaches the {where} from the module's output. Look for detach() or no_grad() "
                    "in its forward, or choose another layer or method."
                )
            return gradient.contiguous() if of is self._inputs else gradient

        return self._once(("gradient", id(score), id(of), graph), differentiate, score, of)

    def at(self, inputs: Tensor, rows: Tensor | None = None) -> "Probe":
        """A probe at other `inputs`, with the same dropout and batch statistics.

        `rows` says which row of the batch each input stands for. Dropout is only the same without it.
        """
        batch = self.batch if rows is None else self.batch.take(rows)
        shared: dict[str, Any] = {"create_graph": self.create_graph, "conditions": self.conditions}
        return Probe(self.network, batch, donors=self._donors, inputs=inputs, **shared)

    def logits_at(self, inputs: Tensor, rows: Tensor | None = None) -> Tensor:
        """Like `at`, for the logits alone."""
        with self.conditions.replaying():
            return self._run(self.batch if rows is None else self.batch.take(rows), lambda _: inputs)

    def refilled(self, how: Refill = "swap") -> Tensor:
        """The logits after the masked part of each row is refilled. Terms share one draw per step."""

        def run() -> Tensor:
            batch = replace(self.batch, x=self.donors.refill(self.batch, how))
            with self.conditions.replaying():
                return self.network(batch)

        return self._once(("refilled", how), run)

    def _once(self, key: tuple[Any, ...], compute: Callable[[], Tensor], *alive: Tensor) -> Tensor:
        """Cache a result. Tensors whose id is in the key are kept alive, so that the id stays theirs."""
        if key not in self._cache:
            self._cache[key] = compute(), *alive
        return self._cache[key][0]

    def _run(self, batch: Batch, swap: Callable[[Tensor], Tensor], watchers: Iterable[Any] | None = None) -> Tensor:
        """The logits, with the differentiable input passed through `swap`."""
        traits = self.network.traits

        def enter(own: Tensor) -> Tensor:
            inputs = swap(own)
            if self.network.blind and batch.masks is not None:
                return inputs * (1 - self.layout.weights(batch.masks))
            return inputs

        if traits.embedding is None:
            return self.network(batch if traits.takes_ids else replace(batch, x=enter(batch.x)), watchers=watchers)
        table = self.network.eager.get_submodule(traits.embedding)
        with table.register_forward_hook(lambda _, args, output: enter(output).clone()):
            return self.network(batch, watchers=watchers)

    def _enter(self, inputs: Tensor, parts: Decomposition | None) -> Tensor:
        self._inputs = inputs if inputs.requires_grad else inputs.detach().requires_grad_()
        if parts is not None and self.batch.masks is not None:
            parts.track(self._inputs, self._inputs * self.layout.weights(self.batch.masks))
        return self._inputs

    def _tap(self, layer: str | None) -> Any:
        """A context in which a layer's output is kept."""
        if layer is not None:
            layers = dict(self.network.eager.named_modules())
            if layer not in layers:
                raise ValueError(unknown("layer", layer, filter(None, layers)))
            return layers[layer].register_forward_hook(lambda _, args, output: self._keep(layer, output))
        if self.network.traits.last_convolution is None:
            raise ValueError(
                f"Grad-CAM needs a convolution, and {type(self.network.eager).__name__} runs none. In place of "
                "rrr_g, hint or grad_cam, use the method rrr or the explainer input_gradient."
            )
        return Interceptor(dict.fromkeys(CONVOLUTIONS, partial(self._keep_last, count())))

    def _keep_last(self, calls: Iterator[int], func: Any, *args: Any, **kwargs: Any) -> Tensor:
        output = func(*args, **kwargs)
        return self._keep(None, output) if next(calls) == self.network.traits.last_convolution else output

    def _keep(self, layer: str | None, output: Any) -> Tensor:
        if not isinstance(output, Tensor):
            raise ValueError(f"The layer {layer!r} returns {type(output).__name__}. Choose one that returns a tensor.")
        self._layers[layer] = output
        return output.clone()  # for an in-place activation to overwrite


@contextmanager
def _twice_differentiable(module: nn.Module) -> Iterator[None]:
    """Keep off the fused kernels for attention and recurrence, which have no second derivative."""
    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if any(isinstance(layer, nn.RNNBase) for layer in module.modules()):
            stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        yield
