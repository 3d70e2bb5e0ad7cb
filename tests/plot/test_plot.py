"""The pictures show the maps, and users' text stays text."""

import re

import numpy as np
import pandas as pd
import pytest
import zoo
from networks import Recurrent, quiet

from xilskorch import Words, explain
from xilskorch.plot import show


def test_images_get_a_column_for_each_explainer():
    module, X = zoo.vit(), zoo.pictures()
    picture = show(module, X, ["tmme", "input_x_gradient"], masks=X[:, 0] > 1)
    assert [axes.get_title() for axes in picture.axes[:3]] == ["input", "tmme", "input_x_gradient"]
    values, drawn = explain(module, X, "input_x_gradient")[3], picture.axes[-1].images[0].get_array().astype(int)
    red_over_blue = np.where(values > 0, 0xE5 - 0x2B, 0x2B - 0xE5) * 0.85 * np.abs(values) / np.abs(values).max()
    np.testing.assert_allclose(drawn[..., 0] - drawn[..., 2], red_over_blue, atol=1)
    assert picture._repr_png_().startswith(b"\x89PNG")


def test_tables_get_bars_named_by_their_columns():
    X = pd.DataFrame(zoo.columns(), columns=[*"abcde", "$\\cost$"])
    net = quiet(zoo.relu_mlp()).fit(X, ["ant", "bee", "cat", "ant"])
    picture = show(net, X[:1], "lrp")
    (axes,) = picture.axes
    bars = {label.get_text(): bar.get_width() for label, bar in zip(axes.get_yticklabels(), axes.patches, strict=True)}
    assert bars == pytest.approx(dict(zip(X.columns, net.explain(X[:1], "lrp")[0], strict=True)))
    assert axes.get_ylabel().startswith(f"says {net.predict(X[:1])[0]} (")
    assert picture._repr_png_()


def test_series_get_curves_over_time():
    X = np.random.default_rng(0).normal(size=(2, 30, 2))
    picture = show(Recurrent(), X, {"slope": "saliency"})
    np.testing.assert_allclose([line.get_ydata() for line in picture.axes[1].lines], X[1].T, rtol=1e-6)


def test_text_is_highlighted_and_escaped(tmp_path):
    texts, tokenizer = ["a <b> Spielberg film", "bad", "good"], zoo.tokenizer()
    net = quiet(zoo.bert(), tokenizer=tokenizer).fit(texts, ["<i>", "<u>", "<s>"])
    page = show(net, texts[:2], {"<script>": "attcat"}, Words("spielberg"))
    assert set(re.findall(r"<(\w+)", page._repr_html_())) == {"h4", "table", "tr", "th", "td", "span"}
    assert re.findall(r">([^<]+)</span>", page.html) == ["a", "&lt;", "b", "&gt;", "Spielberg", "film", "bad"]
    assert re.findall(r"border-bottom[^>]*>(\w+)", page.html) == ["Spielberg"]
    tokens = show(net, tokenizer(texts[1:2] + texts[:1], padding=True)).html
    assert re.findall(r">([^<]+)</span>", tokens)[:4] == ["[CLS]", "bad", "[SEP]", "[CLS]"]
    page.save(tmp_path / "page.html")
    assert page.html in (tmp_path / "page.html").read_text("utf-8")


def test_too_many_rows_are_refused():
    with pytest.raises(ValueError, match="at most 50 rows"):
        show(zoo.relu_mlp(), np.ones((51, 6)))
