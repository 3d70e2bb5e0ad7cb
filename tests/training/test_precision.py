"""What mixed_precision="auto" chooses."""

import numpy as np
import pytest
import torch
from networks import Then, cnn, mlp, quiet
from torch import nn


@pytest.fixture(autouse=True)
def _processor_with_bfloat16(capabilities):
    """Where it is emulated, the results are the same."""
    capabilities["avx512_bf16"] = True


def chosen(module, X, y, masks=None, **params):
    return quiet(module, max_epochs=1, **params).fit(X, y, masks).mixed_precision_


def test_terms_on_a_network_of_convolutions_train_in_bfloat16_if_the_processor_has_it(images, capabilities):
    types = []
    module = Then(cnn(), lambda logits: types.append(logits.dtype) or logits)
    assert chosen(module, *images[:3])
    assert types[-1] == torch.bfloat16
    capabilities.clear()
    assert not chosen(module, *images[:3])
    assert types[-1] == torch.float32


def test_plain_training_the_papers_way_and_tables_keep_their_precision(images, table):
    assert not chosen(cnn(), *images[:2])
    assert not chosen(cnn(), *images[:3], feedback_batch_size="all")
    assert not chosen(cnn(), *images[:3], mixed_precision=False)
    assert not chosen(cnn().double(), *images[:3])
    assert not chosen(mlp(), *table)


def test_small_differences_on_a_large_offset_are_not_rounded_away(images):
    X, y, masks, _ = images
    assert not chosen(cnn(), np.float32(1000 + X), y, masks)


def test_a_module_with_an_operation_that_bfloat16_lacks_trains_in_float32(images):
    module = nn.Sequential(Then(nn.Conv2d(2, 2, 1), lambda x: x * float(x.detach().numpy().ndim)), cnn())
    assert not chosen(module, *images[:3])


def test_another_word_is_refused(table):
    with pytest.raises(ValueError, match="mixed_precision must be 'auto', True or False"):
        chosen(mlp(), *table, mixed_precision="bf16")
