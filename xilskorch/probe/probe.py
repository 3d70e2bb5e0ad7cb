"""One forward pass, with everything that explainers and methods read from it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..data.batch import Batch
from ..refills.refiller import Refill, Refiller, sized_like
from .blocks import Blocks
from .decomposition import Decomposition
from .kernels.third_order import ThirdOrder
from .layout import Layout
from .needs import Needs
from .network import Network
from .outputs import log_probability
from .replay import Conditions
from .tape import Rules, Tape
from .taps import after_last_convolution, after_layer
from .unfusing import Unfusing

T = TypeVar("T")
Watchers = Iterable[AbstractContextManager[Any]]


class Probe:
    """A batch on its way through a network. It runs once, and each gradient is computed at most once.

    Attributes
    ----------
    logits : Tensor of shape (N, K)
    batch : Batch
        The rows, with their masks and, in training, each label's output as `target`.
    create_graph : bool
        Whether gradients keep their graph, so that a loss can be built on them.
    blocks, tape
        The records of attention and of all operations. They are empty unless they were needed.
    """

    def __init__(
        self,
        network: Network,
        batch: Batch,
        needs: Needs | None = None,
        *,
        create_graph: bool = False,
        refiller: Refiller | None = None,
        conditions: Conditions | None = None,
        inputs: Tensor | None = None,
        watchers: Watchers = (),
    ) -> None:
        self.network, self.batch, self.needs = network, batch, needs or Needs()
        self.create_graph, self._refiller = create_graph, refiller
        self.conditions = conditions or Conditions(network)
        self._inputs: Tensor | None = None
        self._layers: dict[str | None, Tensor] = {}
        self._cache: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        self.blocks, self.tape, parts = Blocks(len(batch)), Tape(), Decomposition()
        step = conditions.replaying() if conditions else self.conditions.recording()
        with torch.enable_grad(), _twice_differentiable(network.eager):
            self.logits = self._run(
                batch,
                lambda own: self._enter(own if inputs is None else inputs, parts),
                [*self._watchers(parts, step), *watchers],
            )
        self._masked_part = parts[self.logits] if self.needs.decomposition and self.logits in parts else None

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
    def present(self) -> Tensor | None:
        """False on padding, in a shape that broadcasts against `inputs`. None if rows have no padding."""
        return None if self.batch.present is None else self.layout.weights(self.batch.present)

    @property
    def present_in_map(self) -> Tensor | None:
        """The same, in the shape of a map."""
        return None if self.batch.present is None else self.layout.marks(self.batch.present)

    @property
    def in_training(self) -> bool:
        return self._refiller is not None

    @property
    def refiller(self) -> Refiller:
        """The training rows, to draw refills and baselines from."""
        if self._refiller is None:
            raise ValueError("A probe has rows to draw from in training only.")
        return self._refiller

    @cached_property
    def layout(self) -> Layout:
        return Layout(tuple((self.batch.x if self._inputs is None else self._inputs).shape[1:]), self.network.traits)

    @cached_property
    def predicted(self) -> Tensor:
        return self.network.task.predict(self.logits)

    @property
    def target(self) -> Tensor:
        """The output that belongs to each row's label."""
        if self.batch.target is None:
            raise ValueError("These rows have no labels. Use probe.predicted outside training.")
        return self.batch.target

    @cached_property
    def loss(self) -> Tensor:
        """−log p of each row's label."""
        return self.network.task.loss(self.logits, self.target)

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
        loss = self.network.task.loss(logits, self.target)
        return loss if self.batch.weights is None else loss * self.batch.weights

    def read(self, X: Any) -> Batch:
        """Further data that is like X, such as baselines, as one batch."""
        rows = self.network.read(X)
        return self.network.prepare(rows.batch(np.arange(len(rows))))

    def inputs_of(self, batch: Batch) -> Tensor:
        """What `inputs` would be for other rows."""
        x, embedding = sized_like(batch.x, self.batch.x), self.network.traits.embedding
        return x if embedding is None else self.network.eager.get_submodule(embedding)(x)

    def uniform(self, shape: tuple[int, ...]) -> Tensor:
        """Random numbers in [0, 1) from the terms' own generator."""
        return self.refiller.uniform(shape, self.inputs.device).to(self.inputs)

    def held(self, value: Tensor) -> Tensor:
        """A quantity that a loss treats as a constant."""
        return value.detach()

    def logit(self, target: Tensor) -> Tensor:
        """Each row's logit for its class in `target`."""
        return self.once(("logit", id(target)), lambda: self.network.task.score(self.logits, target), target)

    def log_probability(self, target: Tensor) -> Tensor:
        return self.once(("log p", id(target)), lambda: log_probability(self.logits, target), target)

    def layer(self, name: str | None = None) -> Tensor:
        """The output of a layer that is listed in the needs, as the module made it.

        It may lie in channels-last memory, so reshape it with `flatten` or `reshape`, not with `view`.
        """
        if name not in self.needs.layers:
            raise ValueError(f"The layer {name!r} was not kept. Declare it: needs = Needs(layers=({name!r},)).")
        if name is None and self.network.traits.has_stream:
            self._layers[None] = self.blocks.found[-1].input  # type: ignore[assignment]
        if name not in self._layers:
            raise ValueError(f"The layer {name!r} does not run in the module's forward. Choose one that does.")
        return self._layers[name]

    def gradient(self, score: Tensor, of: Tensor | None = None, *, create_graph: bool | None = None) -> Tensor:
        """The gradient of one score per row in `inputs`, or in a layer's output."""
        return self.gradients(score, [self.inputs if of is None else of], create_graph=create_graph)[0]

    def gradients(self, score: Tensor, of: Sequence[Tensor], *, create_graph: bool | None = None) -> list[Tensor]:
        """The gradients in several tensors, from one backward pass."""
        graph = self.create_graph if create_graph is None else create_graph
        keys = [("gradient", id(score), id(tensor), graph) for tensor in of]
        if missing := {key: tensor for key, tensor in zip(keys, of, strict=True) if key not in self._cache}:
            found = self._pull(score, torch.ones_like(score), [*missing.values()], graph)
            for (key, tensor), gradient in zip(missing.items(), found, strict=True):
                self._cache[key] = gradient if graph else self.held(gradient), score, tensor
        return [self._cache[key][0] for key in keys]

    def propagate(
        self, rules: Rules, seed: Tensor, to: Sequence[Tensor] | None = None, start: Tensor | None = None
    ) -> list[Tensor]:
        """A backward pass by other rules: what becomes of `seed` on its way from the logits to the input."""
        with self.tape.following(rules):
            return self._pull(self.logits if start is None else start, seed, to or [self.inputs], self.create_graph)

    def at(
        self, inputs: Tensor, rows: Tensor | None = None, needs: Needs | None = None, watchers: Watchers = ()
    ) -> "Probe":
        """A probe at other `inputs`, with the same dropout and batch statistics.

        `rows` says which row of the batch each input stands for. Dropout is only the same without it.
        """
        batch = self.batch if rows is None else self.batch.take(rows)
        shared: dict[str, Any] = {"create_graph": self.create_graph, "conditions": self.conditions}
        return Probe(self.network, batch, needs, refiller=self._refiller, inputs=inputs, watchers=watchers, **shared)

    def logits_at(self, inputs: Tensor, rows: Tensor | None = None, watchers: Watchers | None = None) -> Tensor:
        """Like `at`, for the logits alone."""
        with self._replaying():
            return self._run(self.batch if rows is None else self.batch.take(rows), lambda _: inputs, watchers)

    def refilled(self, how: Refill = "swap") -> Tensor:
        """The logits after the masked part of each row is refilled. Terms share one draw per step."""

        def run() -> Tensor:
            batch = self.refiller.refill(self.batch, how)
            with self._replaying():
                return self.network(batch)

        return self.once(("refilled", how), run)

    def once(self, key: tuple[Any, ...], compute: Callable[[], T], *alive: Tensor) -> T:
        """Cache a result. Tensors whose id is in the key are kept alive, so that the id stays theirs."""
        if key not in self._cache:
            self._cache[key] = compute(), *alive
        return self._cache[key][0]

    def _pull(self, output: Tensor, seed: Tensor, to: Sequence[Tensor], graph: bool) -> list[Tensor]:
        found: Sequence[Tensor | None] = [None] * len(to)
        if all(tensor.requires_grad for tensor in (output, *to)):
            found = torch.autograd.grad(output, to, seed, True, graph, allow_unused=True)
        results = []
        for tensor, gradient in zip(to, found, strict=True):
            if gradient is None:
                where = next((f"layer {name!r}" for name, kept in self._layers.items() if kept is tensor), "input")
                raise ValueError(
                    f"No gradient reaches the {where} from the module's output. Look for detach() or no_grad() "
                    "in its forward, or choose another layer or method."
                )
            results.append(gradient.contiguous() if tensor is self._inputs else gradient)
        return results

    @contextmanager
    def _replaying(self) -> Iterator[None]:
        module = self.network.eager  # another kernel would draw other dropout
        with _twice_differentiable(module) if module.training else nullcontext(), self.conditions.replaying():
            yield

    def _run(self, batch: Batch, swap: Callable[[Tensor], Tensor], watchers: Watchers | None = None) -> Tensor:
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

    def _enter(self, inputs: Tensor, parts: Decomposition) -> Tensor:
        self._inputs = inputs if inputs.requires_grad else inputs.detach().requires_grad_()
        if self.needs.decomposition and self.batch.masks is not None:
            parts.track(self._inputs, self._inputs * self.layout.weights(self.batch.masks))
        self.tape.start(self._inputs)
        return self._inputs

    def _watchers(self, parts: Decomposition, step: AbstractContextManager[Any]) -> Watchers:
        """In the order in which they are entered: each sees the operations that the later ones make."""
        needs, traits = self.needs, self.network.traits
        attends = traits.transformer is not None and (needs.attention or bool(needs.layers))
        wanted = [
            (ThirdOrder(), needs.weight_gradients),
            (parts, needs.decomposition),
            (self.tape, needs.operations),
            (step, True),
            (self.blocks, attends),
            (Unfusing(), attends or needs.decomposition or needs.operations),
        ]
        yield from (watcher for watcher, is_needed in wanted if is_needed)
        for layer in needs.layers:
            if layer is not None:
                yield after_layer(self.network, layer, partial(self._keep, layer))
            elif not traits.has_stream:
                yield after_last_convolution(self.network, partial(self._keep, None))

    def _keep(self, layer: str | None, output: Tensor) -> Tensor:
        self._layers[layer] = output
        return output.clone()  # for an in-place activation to overwrite


@contextmanager
def _twice_differentiable(module: nn.Module) -> Iterator[None]:
    """Keep off the fused kernels for attention and recurrence, which have no second derivative.

    Gradient checkpointing is off too, because it would run the module again outside of this block.
    """
    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        for layer in module.modules():
            if isinstance(layer, nn.RNNBase):
                stack.enter_context(torch.backends.cudnn.flags(enabled=False))
            if vars(layer).get("gradient_checkpointing") is True:
                vars(layer)["gradient_checkpointing"] = False
                stack.callback(vars(layer).update, gradient_checkpointing=True)
        yield
