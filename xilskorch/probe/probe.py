"""One forward pass, with everything that explainers and methods read from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.batch import Batch
from ..data.task import Classification, at_class
from ..refills.refiller import Refill, Refiller, sized_like
from .layout import Layout
from .needs import Needs
from .network import Network
from .passes import Watchers, run_from, twice_differentiable
from .recording import Recording
from .replay import Conditions
from .tape import Rules


class Probe:
    """A batch on its way through a network. It runs once, and each gradient is computed at most once.

    Methods and explainers are handed a probe, and need not make one.

    Parameters
    ----------
    network : Network
    batch : Batch
        Rows that the network has prepared.
    needs : Needs, default=None
        What to keep of the pass.
    create_graph : bool, default=False
        As the attribute.
    refiller : Refiller, default=None
        In training, the source of refills and baselines.
    conditions : Conditions, default=None
        The dropout and the batch statistics of an earlier pass, to run under.
    inputs : Tensor, default=None
        To take the place of the batch's differentiable input.
    watchers : iterable of context managers, default=()
        They are entered around the module's `forward`.
    main : bool, default=False
        Whether this is the one pass of a training step that other processes must learn of.

    Attributes
    ----------
    logits : Tensor of shape (N, K)
    batch : Batch
        The rows, with their masks and, in training, their `target`.
    create_graph : bool
        Whether gradients keep their graph, so that a loss can be built on them.
    blocks, tape
        The records of attention and of all operations. They are empty unless they were needed.

    Examples
    --------
    >>> import torch
    >>> from xilskorch import Explainer, explain, models
    >>> class Margin(Explainer):
    ...     def __call__(self, probe, target):
    ...         return probe.gradient(probe.logit(target) - probe.logits.mean(1))
    >>> explain(models.MLP(), torch.rand(2, 5), Margin()).shape
    (2, 5)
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
        main: bool = False,
    ) -> None:
        self.network, self.batch, self.needs = network, batch, needs or Needs()
        self.create_graph, self._refiller = create_graph, refiller
        self.conditions = conditions or Conditions(network)
        self._cache: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        self._recording = recording = Recording(network, batch, self.needs)
        self.blocks, self.tape = recording.blocks, recording.tape

        def enter(original: Tensor) -> Tensor:
            return recording.enter(original if inputs is None else inputs)

        step = conditions.replaying() if conditions else self.conditions.recording()
        with torch.enable_grad(), twice_differentiable(network.eager):
            self.logits = run_from(network, batch, enter, [*recording.watchers(step), *watchers], main=main)

    @property
    def inputs(self) -> Tensor:
        """What gradients are taken in: the rows of X, or the embeddings of their tokens."""
        if self._recording.inputs is None:
            raise ValueError(
                "X holds integer ids, but no single nn.Embedding of the module looks up all of X, so there is "
                "no input to explain. Pass X as floats if it holds values, or use ce, which needs no gradient."
            )
        return self._recording.inputs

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
        inputs = self.batch.x if self._recording.inputs is None else self._recording.inputs
        return Layout(tuple(inputs.shape[1:]), self.network.traits)

    @property
    def has_one_class(self) -> bool:
        """Whether each row has exactly one, and not several labels or numbers."""
        return isinstance(self.network.task, Classification)

    @cached_property
    def predicted(self) -> Tensor:
        """The output of each row's most probable label. For numbers it is the first."""
        return self.network.task.top_output(self.logits)

    @cached_property
    def target(self) -> Tensor:
        """The output of each row's class. Of several labels or numbers, it is a random one that the masks hold for."""
        return self.network.task.output_for_terms(self.batch.known_target, self._draw, is_rewarded=False)

    @cached_property
    def rewarded_target(self) -> Tensor:
        """The same for reward masks, where a label that the row has goes first."""
        return self.network.task.output_for_terms(self.batch.known_target, self._draw, is_rewarded=True)

    @cached_property
    def loss(self) -> Tensor:
        """−log p of each row's label, or the squared error of its number. Several outputs give their mean."""
        return self.network.task.loss(self.logits, self.batch.known_target)

    @cached_property
    def log_probability_sum(self) -> Tensor:
        return self.logits.log_softmax(1).sum(1)

    @property
    def masked_part(self) -> Tensor:
        """β, the masked features' share of the logits by contextual decomposition."""
        masked_part = self._recording.masked_part(self.logits)
        if masked_part is None:
            raise ValueError(
                "The logits were not decomposed. That takes Needs(decomposition=True), and a module that is "
                "plain Python: TorchScript hides its operations."
            )
        return masked_part

    def weighted_loss(self, logits: Tensor) -> Tensor:
        """`loss` under other logits, times its class's weight. Zero if the label may not hold."""
        return self.batch.weighted(self.network.task.loss(logits, self.batch.known_target))

    def read(self, X: Any) -> Batch:
        """Further data that is like X, such as baselines, as one batch."""
        rows = self.network.read(X)
        return self.network.prepare(rows.batch(np.arange(len(rows))))

    def inputs_of(self, batch: Batch) -> Tensor:
        """What `inputs` would be for other rows."""
        x, embedding = sized_like(batch.x, self.batch.x), self.network.traits.embedding
        return x if embedding is None else embedding.vectors(self.network.eager, x)

    def uniform(self, shape: tuple[int, ...]) -> Tensor:
        """Random numbers in [0, 1) from the terms' own generator."""
        return self.refiller.uniform(shape, self.inputs.device).to(self.inputs)

    def held(self, value: Tensor) -> Tensor:
        """A quantity that a loss treats as a constant."""
        return value.detach()

    def logit(self, target: Tensor) -> Tensor:
        """Each row's logit for its class in `target`."""
        return self.once(("logit", id(target)), lambda: at_class(self.logits, target), target)

    def log_probability(self, target: Tensor) -> Tensor:
        task = self.network.task
        return self.once(("log p", id(target)), lambda: task.log_probability(self.logits, target), target)

    def probability(self, logits: Tensor, target: Tensor) -> Tensor:
        """Each row's probability of `target` under any logits. For a number, it is the output itself."""
        return at_class(self.network.task.probabilities(logits), target)

    def layer(self, name: str | None = None) -> Tensor:
        """The output of a layer that is listed in the needs, as the module made it.

        It may lie in channels-last memory, so reshape it with `flatten` or `reshape`, not with `view`.
        """
        return self._recording.layer(name)

    def gradient(self, score: Tensor, of: Tensor | None = None, *, create_graph: bool | None = None) -> Tensor:
        """The gradient of one score per row in `inputs`, or in a layer's output."""
        return self.gradients(score, [self.inputs if of is None else of], create_graph=create_graph)[0]

    def gradients(
        self, score: Tensor, of: Sequence[Tensor], *, create_graph: bool | None = None, also: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        """The gradients in several tensors, from one backward pass. It keeps any that it finds in `also` for later."""
        graph = self.create_graph if create_graph is None else create_graph

        def key(tensor: Tensor) -> tuple[Any, ...]:
            return "gradient", id(score), id(tensor), graph

        missing = [tensor for tensor in of if key(tensor) not in self._cache]
        if missing:
            found = self._recording.backward(score, torch.ones_like(score), missing, graph, also)
            for tensor, gradient in zip([*missing, *also], found, strict=True):
                if gradient is not None:
                    self._cache[key(tensor)] = gradient if graph else self.held(gradient), score, tensor
        return [self._cache[key(tensor)][0] for tensor in of]

    def propagate(
        self, rules: Rules, seed: Tensor, to: Sequence[Tensor] | None = None, start: Tensor | None = None
    ) -> list[Tensor]:
        """A backward pass by other rules: what becomes of `seed` on its way from the logits to the input."""
        with self.tape.following(rules):
            return self._recording.backward(
                self.logits if start is None else start, seed, to or [self.inputs], self.create_graph
            )

    def at(
        self, inputs: Tensor, rows: Tensor | None = None, needs: Needs | None = None, watchers: Watchers = ()
    ) -> Probe:
        """A probe at other `inputs`, with the same dropout and batch statistics.

        `rows` says which row of the batch each input stands for. Dropout is only the same without it.
        """
        batch = self.batch if rows is None else self.batch.take(rows)
        shared: dict[str, Any] = {"create_graph": self.create_graph, "conditions": self.conditions}
        return Probe(self.network, batch, needs, refiller=self._refiller, inputs=inputs, watchers=watchers, **shared)

    def logits_at(self, inputs: Tensor, rows: Tensor | None = None, watchers: Watchers | None = None) -> Tensor:
        """Like `at`, for the logits alone."""
        batch = self.batch if rows is None else self.batch.take(rows)
        with self._replaying():
            return run_from(self.network, batch, lambda _: inputs, watchers)

    def refilled(self, how: Refill = "swap") -> Tensor:
        """The logits after the masked part of each row is refilled. Terms share one draw per step."""

        def run() -> Tensor:
            batch = self.refiller.refill(self.batch, how)
            with self._replaying():
                return self.network(batch)

        return self.once(("refilled", how), run)

    def once[T](self, key: tuple[Any, ...], compute: Callable[[], T], *alive: Tensor) -> T:
        """Cache a result. Tensors whose id is in the key are kept alive, so that the id stays theirs."""
        if key not in self._cache:
            self._cache[key] = compute(), *alive
        return self._cache[key][0]

    def _draw(self, shape: tuple[int, ...]) -> Tensor:
        return self.refiller.uniform(shape, self.logits.device)

    @contextmanager
    def _replaying(self) -> Iterator[None]:
        module = self.network.eager  # another kernel would draw other dropout
        with twice_differentiable(module) if module.training else nullcontext(), self.conditions.replaying():
            yield
