import numpy as np
import pytest
from networks import Then, cnn, mlp
from scipy import stats
from sklearn.metrics import recall_score
from torch import nn

from xilskorch import audit, counterfactual_score, reliance_score, wr_details, wr_score


def test_the_table_holds_each_measure(cheater, digits):
    test = digits[1][:100]
    table = audit(cheater, test.X, test.y, test.masks)
    assert table.value.drop(["factual_accuracy", "directed_reliance"]).to_dict() == pytest.approx(
        {
            "accuracy": cheater.score(test.X, test.y),
            "worst_class_accuracy": recall_score(test.y, cheater.predict(test.X), average=None).min(),
            "counterfactual_accuracy": counterfactual_score(cheater, test.X, test.y, test.masks),
            "reliance": reliance_score(cheater, test.X, test.masks, y=test.y),
            "wr_input_gradient": wr_score(cheater, test.X, test.masks),
            "wr_grad_cam": wr_score(cheater, test.X, test.masks, "grad_cam"),
        }
    )
    assert ((table.low <= table.value) & (table.value <= table.high)).all()
    blank = wr_details(cheater, test.X, test.masks, "grad_cam").n_blank
    assert table.loc["wr_grad_cam", ["rows", "blank"]].tolist() == [100 - blank, blank]
    accuracy = table.loc["accuracy"]
    assert [accuracy.low, accuracy.high] == pytest.approx(
        np.divide(stats.binom.interval(0.95, 100, accuracy.value), 100), abs=0.015
    )


def test_the_floor_is_the_wr_of_a_network_that_cannot_see_the_mask(images):
    X, y, masks, _ = images
    module, shared = cnn(), masks[:1]
    blind = nn.Sequential(Then(nn.Identity(), lambda x: x * x.new_tensor(~shared)), module)
    papers = ["input_gradient", "grad_cam", "integrated_gradients", "lime"]
    table = audit(module, X, y, shared, papers)
    for name in papers:
        assert table.floor[f"wr_{name}"] == pytest.approx(wr_score(blind, X, shared, name))
    assert table.floor["wr_input_gradient"] == 0 < table.floor["wr_grad_cam"]


def test_a_module_from_elsewhere_is_audited_with_its_labels_and_few_annotations(table):
    X, y, masks = table
    masks[30:] = False
    result = audit(mlp(), X, np.array(["a", "b"])[y], masks, wr_rows=20)
    assert "wr_grad_cam" not in result.index
    assert result.rows[["accuracy", "worst_class_accuracy", "reliance"]].tolist() == [120, 60, 30]
    assert result.rows["wr_input_gradient"] + result.blank["wr_input_gradient"] == 20
