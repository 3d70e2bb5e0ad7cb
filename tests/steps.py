"""A term's value and gradient, read off one step of `fit`."""

import torch
from networks import quiet
from torch.nn.utils import parameters_to_vector


def one_step(module, xil, X, y, masks=None, rewards=None, **params):
    """The history and the gradient of one step on all rows."""
    params = {"optimizer": torch.optim.SGD, "lr": 1.0, "batch_size": -1, "feedback_batch_size": "all"} | params
    net = quiet(module, xil=xil, max_epochs=1, **params).fit(X, y, masks=masks, reward_masks=rewards)
    step = parameters_to_vector(module.parameters()) - parameters_to_vector(net.module_.parameters())
    return net.history[0], step.detach()


def term_gradient(module, method, *data):
    history, total = one_step(module, [(method, 1.0)], *data)
    return history, total - one_step(module, [], *data)[1]


def gradient_of(value, module):
    return torch.cat([g.flatten() for g in torch.autograd.grad(value, [*module.parameters()], materialize_grads=True)])
