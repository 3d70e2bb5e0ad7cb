"""The formulas, one row at a time and with nothing shared. `net` is an `nn.Sequential`."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import grad


def norm(a):
    return (a - a.min()) / (a.max() - a.min() + 1e-6)


def input_gradient(net, x):
    return grad(net(x).log_softmax(1).sum(), x, create_graph=True)[0]


def cam(net, x, label):
    last = max(i for i, layer in enumerate(net) if isinstance(layer, nn.Conv2d))
    features = net[: last + 1](x)
    slopes = grad(net[last + 1 :](features)[0, label], features, retain_graph=True)[0]
    return sum(slopes[0, k].mean() * features[0, k] for k in range(features.shape[1]))


def rrr(net, x, y, mask):
    return ((mask * input_gradient(net, x)) ** 2).sum()


def rrr_g(net, x, y, mask):
    cells = norm(cam(net, x, net(x).argmax()))
    return ((F.adaptive_avg_pool2d(mask[None], cells.shape)[0] * cells) ** 2).sum()


def rbr(net, x, y, mask):
    loss = -net(x).log_softmax(1)[0, y]
    slopes = [grad(loss, p, create_graph=True)[0].sum() for p in net.parameters() if p.requires_grad]
    influence = grad(sum(slopes), x, create_graph=True)[0]
    return ((mask * influence * input_gradient(net, x)) ** 2).sum()


def hint(net, x, y, reward):
    cells = norm(cam(net, x, y))
    rows, columns = (torch.arange(size) * n // size for size, n in zip(reward.shape, cells.shape, strict=True))
    return ((cells[rows][:, columns] - reward) ** 2).mean()


def affine(function, beta, gamma):
    bias = function(torch.zeros_like(beta))
    beta, gamma = function(beta) - bias, function(gamma) - bias
    share = (beta.abs() + 1e-12) / (beta.abs() + gamma.abs() + 2e-12)
    return beta + share * bias, gamma + (1 - share) * bias


def activation(function, beta, gamma):
    return function(beta), function(beta + gamma) - function(beta)


def max_pool(beta, gamma):
    beta, gamma = (part.unfold(2, 2, 2).unfold(3, 2, 2).flatten(4) for part in (beta, gamma))
    winner = (beta + gamma).argmax(4, keepdim=True)
    return [part.gather(4, winner)[..., 0] for part in (beta, gamma)]


def decompose(net, x, mask):
    parts = mask * x, x - mask * x
    for layer in net:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            parts = affine(layer, *parts)
        elif isinstance(layer, nn.MaxPool2d):
            parts = max_pool(*parts)
        else:
            parts = activation(layer, *parts)
    return parts


def cdep(net, x, y, mask):
    beta, gamma = decompose(net, x, mask)
    return torch.sigmoid(beta - gamma).mean()


def refill(x, masks):
    return x * (1 - masks) + 3 * masks


def ce(net, x, y, mask):
    return -net(refill(x, mask)).log_softmax(1)[0, y]


def consistency(net, x, y, mask):
    change = net(refill(x, mask)) - net(x)
    return (((change - change.mean()) ** 2).sum() + 1).sqrt() - 1


def saliency(net, x, y):
    return grad(net(x)[0, y], x, create_graph=True)[0].abs().sum(1)[0]


def energy(net, x, y, mask):
    return (saliency(net, x, y) * mask).sum() / saliency(net, x, y).sum()


def cosine(net, x, y, mask):
    return (saliency(net, x, y) * mask).sum() / saliency(net, x, y).norm() / mask.norm()


def masked_adversary(net, x, y, mask):
    """With ε = 0.6."""
    for _ in range(3):
        x = x + 0.2 * mask * grad(-net(x).log_softmax(1)[0, y], x)[0].sign()
    return -net(x).log_softmax(1)[0, y]


def term(formula, net, X, y, masks):
    values = [
        formula(net, torch.tensor(x[None], requires_grad=True), label, torch.tensor(mask).double())
        for x, label, mask in zip(X, y, masks, strict=True)
        if mask.any()
    ]
    return sum(values) / len(values)


def wrong_reason(maps, masks, alpha=None):
    pairs = [(norm(np.maximum(a, 0)), mask) for a, mask in zip(maps, masks, strict=True) if mask.any()]
    pairs = [(a, mask) for a, mask in pairs if a.any()]
    if not pairs:
        return 1.0
    alpha = np.mean([a for a, _ in pairs]) if alpha is None else alpha
    return np.mean([((a > alpha) * mask).sum() / mask.sum() for a, mask in pairs])
