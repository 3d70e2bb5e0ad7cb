"""The authors' rescaling of a combination's terms."""

import pytest
import torch
import torch.nn.functional as F
from networks import cnn, quiet

from xilskorch import XILLoss

XIL = [("rrr", 1), ("cdep", 3), ("ce", 2)]


def test_terms_on_explanations_start_with_their_shares_of_the_prediction_loss(images):
    x, y, masks = map(torch.tensor, images[:3])
    criterion = XILLoss(cnn().double(), XIL, rescale=True, feedback_batch_size="all")
    criterion(x, y, torch.zeros_like(masks))  # a batch without marks settles nothing
    out = criterion(x, y, masks)
    shares = {name: lam * out.terms[name] / F.cross_entropy(out.logits, y) for name, lam in criterion.lams.items()}
    assert [shares["rrr"].item(), shares["cdep"].item(), criterion.lams["ce"]] == pytest.approx([1 / 2, 3 / 2, 2])

    first, resumed = criterion.lams, XILLoss(cnn().double(), XIL, rescale=True, feedback_batch_size="all")
    resumed.load_state_dict(criterion.state_dict())
    resumed(10 * x, y, masks)
    assert resumed.lams == first


def test_a_fit_reports_the_weights_that_it_used(images):
    params = {"feedback_batch_size": "all", "batch_size": 12}
    rescaled = quiet(module := cnn(), xil=XIL, rescale=True, **params).fit(*images[:3])
    literal = quiet(module, xil=rescaled.xil_, **params).fit(*images[:3])
    assert dict(rescaled.xil_)["rrr"] != 1
    assert rescaled.history[:, "train_loss"] == literal.history[:, "train_loss"]
