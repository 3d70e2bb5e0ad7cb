"""Short work gets its turn in the middle of a training step, and disturbs nothing."""

import pytest
import torch
from networks import Then, noisy_cnn, quiet, weights

from xilskorch import explain
from xilskorch._utils.pausing import pausing_between_layers
from xilskorch.annotate.worker import Length, Worker


@pytest.mark.parametrize("params", [{"mixed_precision": True}, {"xil": ["rrr", "rrr_g", "rbr"]}])
def test_explanations_are_made_inside_a_backward_pass_and_change_neither_result(params, images):
    worker, other, asked, X = Worker(), noisy_cnn(), [], images[0]
    answered_in_the_same_pass = []

    def ask(gradient):
        asked.append(worker.submit(lambda: explain(other, X[:2], "smoothgrad"), Length.EXPLANATION))

    def watch(logits):
        answered_in_the_same_pass.append(all(future.done() for future in asked))
        if logits.requires_grad and len(asked) < 20:
            logits.register_hook(ask)
        return logits

    def fit(then):
        module = torch.nn.Sequential(noisy_cnn(), Then(torch.nn.Identity(), then))
        with pausing_between_layers():
            return quiet(module, **params).fit(*images[:3])

    torch.manual_seed(1)
    disturbed = worker.submit(lambda: fit(watch), Length.TRAINING).result()
    torch.manual_seed(1)
    assert torch.equal(weights(disturbed), weights(fit(lambda logits: logits)))
    assert len(asked) > 1
    assert all(answered_in_the_same_pass)
    assert all((future.result() == explain(other, X[:2], "smoothgrad")).all() for future in asked)
