"""What an explainer or a method declares that it will read from a probe."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Needs:
    """What a probe must keep beyond the logits and the gradients in the input.

    Parameters
    ----------
    layers : tuple of str or None, default=()
        The layers whose output is read, by name. `None` stands for a transformer's last block's input, or the last
        convolution, or where linear layers on positions follow that, the last layer that has positions.
    attention : bool, default=False
        Whether a transformer's blocks are recorded.
    attention_gradients : bool, default=False
        Whether gradients are wanted in all blocks. Then they come from one backward pass.
    operations : bool, default=False
        Whether every operation is recorded, so that a backward pass can follow other rules.
    decomposition : bool, default=False
        Whether the logits are split into the masked features' part and the rest.
    weight_gradients : bool, default=False
        Whether a gradient in the weights is differentiated again, which makes three derivatives in all.

    Examples
    --------
    >>> (Needs(layers=("conv1",)) | Needs(layers=("conv2",), attention=True)).layers
    ('conv1', 'conv2')
    """

    layers: tuple[str | None, ...] = ()
    attention: bool = False
    attention_gradients: bool = False
    operations: bool = False
    decomposition: bool = False
    weight_gradients: bool = False

    def __or__(self, other: Needs) -> Needs:
        both: dict[str, Any] = {need: wanted or getattr(other, need) for need, wanted in vars(self).items()}
        both["layers"] = tuple(dict.fromkeys(self.layers + other.layers))
        return Needs(**both)
