"""One fit in two real processes on the gloo back end."""

import in_two_processes
import numpy as np
import torch
from in_two_processes import CASES, EPOCHS, X
from launching import launch
from loops import TASKS, gap_closed

from xilskorch import XILClassifier


def results_of(engine, folder):
    launch(engine, in_two_processes.__file__, engine, folder, cwd=folder)
    (first, rrr_on_digits), (second, _) = (torch.load(folder / f"{rank}.pt") for rank in range(2))
    assert rrr_on_digits > 0.92  # nine tenths of the way from plain training's 45 % to 97 %
    return first, second


def parameters_of(state):
    """Between steps, each process of a plain loop has running statistics of its own."""
    return {name: value for name, value in state.items() if "running" not in name}


def assert_equal(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def assert_gap_is_closed(name, state):
    if name == "rrr":  # it has a task of its own
        return
    model = CASES[name][1]()
    model.load_state_dict(state)
    assert gap_closed(model, TASKS["table"], EPOCHS) >= 0.9, name


def test_a_plain_loop_under_torchrun(tmp_path):
    first, second = results_of("torchrun", tmp_path)
    for name in first:
        assert_equal(parameters_of(first[name]["model"]), parameters_of(second[name]["model"]))
        assert_equal(parameters_of(first[name]["resumed"]), parameters_of(second[name]["resumed"]))
        assert_equal(first[name]["resumed"], first[name]["model"])
        if name != "auto":
            assert first[name]["lams"]["rrr"] == second[name]["lams"]["rrr"] > 0
        assert_gap_is_closed(name if name in CASES else "batch_norm", first[name]["model"])


def test_the_estimator_under_accelerate_launch(tmp_path):
    first, second = results_of("accelerate", tmp_path)
    assert_equal(first, second)
    for name in CASES:
        assert_equal(first[name]["resumed"], first[name]["model"])
        assert_gap_is_closed(name, first[name]["model"])

    stopped_early = first["rare marks"]
    assert len(stopped_early["losses"]) < 40
    assert stopped_early["n_trained_on"] == 384
    loaded = XILClassifier.load(tmp_path / "model.safetensors")
    np.testing.assert_allclose(loaded.predict_proba(X[:101]), stopped_early["answers"], atol=1e-6)
