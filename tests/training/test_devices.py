"""Devices that have no float64, such as Apple's. The meta device stands in for them."""

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from xilskorch.data.batch import Batch
from xilskorch.probe import Network, Traits
from xilskorch.training.calibration import Calibration, gradient_norm


class WithoutFloat64(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        assert not (isinstance(result, torch.Tensor) and result.is_meta and result.dtype == torch.float64), func
        return result


def test_rows_and_a_calibrated_lambda_need_no_float64():
    module, x = nn.Linear(3, 2, device="meta"), torch.ones(4, 3, dtype=torch.float64)
    network, calibration = Network(module, Traits()), Calibration(trained=True)
    calibration.measure(1.0, 1.0, 1.0)
    with WithoutFloat64():
        value = network(network.prepare(Batch(x, masks=x))).sum()
        calibration.step(value)
        assert gradient_norm(value, [*module.parameters()]).dtype == calibration.lam.dtype == torch.float32
