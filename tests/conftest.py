import gc
import os
import signal

os.environ["SCIPY_ARRAY_API"] = "1"  # or one of scikit-learn's estimator checks is skipped

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings

from xilskorch import XILClassifier
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import ConvNet
from xilskorch.training import precision

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with Ctrl-C ignored

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores, and so do the programs that they start
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("XILSKORCH_NO_SKIP") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Only GPU tests may skip here: {report.longrepr}"
    return report


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all that the libraries have imported


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def capabilities(monkeypatch):
    """Those of the processor. Without any, fits have the same precision wherever the tests run."""
    found = {}
    monkeypatch.setattr(precision, "get_capabilities", lambda: found)
    return found


@pytest.fixture
def large_data():
    if not os.environ.get("XILSKORCH_DATA"):
        pytest.skip("set XILSKORCH_DATA to a folder with mnist/ and fashion-mnist/")


@pytest.fixture(scope="session")
def digits():
    return load_decoy_digits()


@pytest.fixture(scope="session")
def cheater(digits):
    """A plainly trained network that has taken the shortcut. Do not change it."""
    train, _ = digits
    return XILClassifier(ConvNet, xil=[], max_epochs=5, verbose=0, random_state=0).fit(train.X, train.y)


@pytest.fixture
def images():
    """X, y, masks and reward masks of a small task. Two rows have no mask, and two others no reward mask."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 2, 10, 10))
    masks, rewards = rng.random((2, 12, 10, 10)) < 0.3
    masks[[1, 5]] = rewards[[2, 7]] = False
    return X, np.arange(12) % 3, masks, rewards


@pytest.fixture
def table():
    """X, y and masks of a table whose last column leaks the label."""
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = (rng.normal(size=(120, 5)) + y[:, None] * [1, 1, 0, 0, 0]).astype(np.float32)
    X[:, -1] = 6 * y - 3
    return X, y, np.tile([False] * 4 + [True], (120, 1))


@pytest.fixture
def prices():
    """X, y and masks of a table whose last column leaks the number to predict."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5)).astype(np.float32)
    y = X[:, 0] - X[:, 1] + 0.5 * rng.normal(size=400)
    X[:, -1] = y
    return X, y, np.eye(5, dtype=bool)[-1:]


@pytest.fixture
def findings():
    """X, y and masks of a table. Its last column shows a drain, which nine in ten of the collapsed lungs have."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 5)).astype(np.float32)
    collapse = X[:, 0] + 0.8 * rng.normal(size=1000) > 0
    drain = collapse ^ (rng.random(1000) < 0.1)
    X[:, -1] = 4 * drain - 2
    y = pd.DataFrame({"collapse": collapse, "drain": drain, "mass": X[:, 1] > 0.5}, dtype=int)
    return X, y, np.eye(5, dtype=bool)[-1:]
