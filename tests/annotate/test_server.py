import shutil
import signal
import socket
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pytest
from folders import patients, photos, save, write_spec
from serving import Server, opened, settled
from stickers import striped_images
from typer.testing import CliRunner

from xilskorch import XILClassifier, load_data
from xilskorch.annotate import AnnotationSession, listen
from xilskorch.cli import app
from xilskorch.experiments.spec import Spec
from xilskorch.interaction.row_formats import runs

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def spec(tmp_path):
    photos(tmp_path)
    return write_spec(tmp_path, {"images": "photos"}, train={"max_epochs": 2})


def test_an_explainer_of_the_spec_that_does_not_suit_is_refused(spec):
    with pytest.raises(ValueError, match=r"evaluate\.wr\.0: tmme needs"):
        AnnotationSession(Spec.read(spec, ["evaluate.wr=tmme"]), spec, spec.parent / "out")


def test_requests_need_the_token_a_local_host_and_a_small_size(spec):
    with opened(spec) as (api, _):
        paths = [route.path.replace("{number}", "0") for route in api.app.routes]
        for path in paths:
            url = f"http://127.0.0.1{path}"
            assert {api.request(verb, url, headers={"x-token": "guess"}).status_code for verb in ("GET", "POST")} == {
                403
            }
        page = api.get("http://localhost:9/?token=secret")
        assert (page.status_code, "default-src 'none'" in page.headers["content-security-policy"]) == (200, True)
        for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org:80", ""):
            assert api.get("state", headers={"host": host}).status_code == 400
        assert api.post("rows/0/marks", content=b" " * (2**21 + 1)).status_code == 413
        assert api.post("rows/0/marks", content=iter([b"[]"])).status_code == 413
        for path in ("rows/..%2Fspec.yaml", "rows/12", "rows/-1", "../spec.yaml", "../docs", "../page/main.js"):
            assert api.get(path).status_code in (404, 422)


def test_the_server_listens_on_loopback_only():
    with listen(0) as listener:
        host, port = listener.getsockname()
        assert (host, listener.family) == ("127.0.0.1", socket.AF_INET)
        with pytest.raises(ValueError, match="Choose another --port"):
            listen(port)


@pytest.mark.parametrize(
    "edits",
    [[], [{"masks": [[0, 10**12]]}], [{"masks": ["word"]}], [{"for_all": True, "masks": ["word"]}], [{"mask": []}]],
)
def test_a_bad_edit_is_refused_and_not_written(edits, spec):
    with opened(spec) as (api, _):
        assert api.post("rows/0/marks", json=edits).status_code in (400, 422)
    assert not spec.with_suffix(".feedback.jsonl").exists()


def test_edits_from_two_tabs_are_merged(spec):
    with opened(spec) as (api, _):
        threads = [
            threading.Thread(target=api.post, args=["rows/1/marks"], kwargs={"json": [{"masks": [[n, n + 1]]}]})
            for n in range(20)
        ]
        for step in ("start", "join"):
            for thread in threads:
                getattr(thread, step)()
        edit = {"reward_masks": [[18, 25]], "cleared": [[0, 2]]}
        own = api.post("rows/1/marks", json=[edit]).json()["own"]
        assert own == {"masks": [[2, 18]], "reward_masks": [[18, 25]], "erased": []}


def test_a_restart_goes_on_with_the_same_model_and_test_rows(spec):
    with opened(spec) as (api, first):
        api.post("revise", json={"epochs": 1})
        assert "no feedback" in settled(api)["error"]
        api.post("rows/0/marks", json=[{"masks": [[0, 40]]}])
        assert settled(api)["error"] == ""
        for step in ("revise", "revise", "models/1/choose"):
            api.post(step, json={"epochs": 1})
            state = settled(api)
        assert (state["model"]["number"], state["model"]["parent"], state["error"]) == (1, 0, "")
        answer = api.get("rows/0/explanation?explainer=saliency").json()
        assert (
            answer["probability"]
            == XILClassifier.load(state["model"]["path"]).predict_proba(first.workspace.train.X[:1]).max()
        )
        assert (
            "Another xilskorch annotate"
            in CliRunner().invoke(app, ["annotate", str(spec), "--out", str(spec.parent / "out")]).stderr
        )
    for number in range(8):
        save(np.full((20, 30), number, np.uint8), spec.parent / f"photos/cat/0-{number}.png")
    with opened(spec) as (api, second):
        (row,) = settled(api)["marked"]
        assert api.get(f"rows/{row}/explanation?explainer=saliency").json() == answer
        assert (sorted(second.workspace.test.names), len(second.workspace.train)) == (
            sorted(first.workspace.test.names),
            17,
        )


def test_rows_are_explained_during_a_revision_which_can_be_stopped(spec):
    with opened(spec) as (api, _):
        api.post("rows/0/marks", json=[{"masks": [[0, 40]]}])
        before = api.get("rows/1/explanation?explainer=saliency").json()
        api.post("revise", json={"epochs": 10_000})
        assert api.get("rows/1/explanation?explainer=saliency").json() == before
        assert len(api.post("find", json={"strategy": "clusters", "listed": [4]}).json()["rows"]) == 7
        assert [api.post(step, json={"epochs": 1}).status_code for step in ("revise", "models/0/choose")] == [409, 409]
        api.post("stop")
        assert (settled(api)["model"]["number"], settled(api)["error"]) == (0, "")


def test_a_model_with_weights_is_not_trained_first_and_bundled_masks_are_held_back(tmp_path, cheater, digits):
    cheater.save(tmp_path / "prod.safetensors")
    with opened(write_spec(tmp_path, {"name": "decoy_digits"}, model={"weights": "prod.safetensors"})) as (api, _):
        assert settled(api)["model"]["after"]["accuracy"] == cheater.score(digits[1].X, digits[1].y)
        assert api.get("rows/0/marks").json()["given"] == {"masks": [], "reward_masks": []}
        assert api.get("rows/0").json()["picture"].startswith("data:image/png")


def test_killing_the_server_loses_nothing_that_it_called_saved(tmp_path):
    patients().to_csv(tmp_path / "t.csv", index=False)
    spec, saved = write_spec(tmp_path, {"table": "t.csv", "label": "diagnosis", "groups": "patient"}), set()
    for first, delay in ((0, 0.013), (60, 0.05)):
        with Server(spec) as server, suppress(httpx.TransportError):
            assert saved <= {
                server.api.get(f"rows/{row}").json()["name"] for row in server.api.get("state").json()["marked"]
            }
            for row in range(first, first + 60):
                name = server.api.get(f"rows/{row}").json()["name"]
                if row == first + 5:
                    threading.Timer(delay, server.process.kill).start()
                server.api.post(f"rows/{row}/marks", json=[{"masks": [[2, 3]]}]).raise_for_status()
                saved.add(name)
    assert len(saved) >= 10
    assert saved <= {name for part in load_data(spec) for name in part.names[part.marked]}


def test_ctrl_c_ends_the_server_cleanly_in_mid_training(spec):
    with Server(spec, "--set", "train.max_epochs=100000") as server:
        assert server.api.get("state").json()["job"]
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0


def test_revisions_of_format_1_open(tmp_path):
    spec = write_spec(tmp_path, {"name": "decoy_digits"}, model={"name": "mlp", "hidden": 1})
    shutil.copytree(STORED / "revisions-1", tmp_path / "out")
    with opened(spec) as (api, _):
        model = settled(api)["model"]
        assert (model["number"], model["parent"], model["annotations"]) == (1, 0, 1)
        assert api.get("rows/0/explanation?explainer=saliency&model=0").json()["prediction"].isdigit()


def test_spread_marks_are_suggested_and_a_row_without_the_thing_gets_none(tmp_path):
    X, y, masks = striped_images(60)
    for number, (x, label) in enumerate(zip(X, y, strict=True)):
        save(np.uint8(255 * x.clip(0, 1)).transpose(1, 2, 0), tmp_path / f"photos/{label}/{number}.png")
    with opened(write_spec(tmp_path, {"images": "photos"}, train={"max_epochs": 1})) as (api, session):
        true = [masks[int(Path(name).stem)] for name in session.workspace.train.names]
        assert api.get("rows/20/spread").json() == {"masks": [], "reward_masks": [], "note": "", "spreads": False}
        for row in range(0, 40, 5):
            api.post(f"rows/{row}/marks", json=[{"masks": runs(true[row])}]).raise_for_status()
        found = api.get("rows/21/spread").json()
        assert (found["masks"], "by appearance" in found["note"]) == ([*map(list, runs(true[21]))], True)
        api.post("rows/21/marks", json=[{}]).raise_for_status()
        assert (api.get("rows/21/spread").json()["masks"], len(settled(api)["marked"])) == ([], 8)
