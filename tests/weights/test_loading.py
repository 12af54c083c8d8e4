import hashlib
import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import paddle
import pytest

import ppcore
from ppcore import UserError
from ppcore.weights import fetch as fetching
from ppcore.weights.fetch import download, fetch
from ppcore.weights.files import Weights, read_weights
from ppcore.weights.load import arrays_of, load_leniently, load_strictly
from tests.support import TINY_DETECTOR

BODY = pickle.dumps({"weight": np.arange(50_000)})


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.requests += 1
            is_busy = "busy" in self.path and httpd.requests == 1
            is_cut = "cut" in self.path or ("busy" in self.path and httpd.requests == 2)
            self.send_response(404 if "gone" in self.path else 503 if is_busy else 200)
            if "unsized" not in self.path:
                self.send_header("Content-Length", len(BODY))
            if "login" in self.path:
                self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(BODY[:100] if is_cut else BODY)

    monkeypatch.setattr(fetching, "RETRY_SECONDS", (0, 0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.requests, httpd.url = 0, f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield httpd
        httpd.shutdown()


def detector(**overrides):
    return ppcore.build_model(ppcore.load_config(TINY_DETECTOR, overrides))


@pytest.mark.parametrize(
    ("name", "requests"), [("w.pdparams", 1), ("unsized.pdparams", 1), ("busy", 3), ("unsized.txt", 2)]
)
def test_a_download_is_tried_again_and_cached_if_it_is_surely_whole(server, name, requests):
    assert [fetch(f"{server.url}/{name}").read_bytes() for _ in range(2)] == [BODY, BODY]
    assert server.requests == requests


@pytest.mark.parametrize(
    ("name", "md5", "cause"),
    [
        ("cut", None, "100 bytes read"),
        ("unsized_cut", None, "the 100 bytes that arrived are not whole weights"),
        ("gone", None, r"404 Client Error: Not Found\)"),
        ("login", None, "the server sent a web page"),
        ("whole", hashlib.md5(b"").hexdigest(), f"MD5 .* but got {hashlib.md5(BODY).hexdigest()}"),
    ],
)
def test_a_bad_download_says_why_and_leaves_nothing(server, tmp_path, name, md5, cause):
    with pytest.raises(UserError, match=f"/{name}: the download failed .*{cause}"):
        download(f"{server.url}/{name}", tmp_path / "file", md5)
    assert list(tmp_path.iterdir()) == []


def test_a_download_may_be_read_by_whoever_may_read_other_new_files(server, tmp_path):
    (tmp_path / "other").touch()
    file = download(f"{server.url}/whole", tmp_path / "file", hashlib.md5(BODY).hexdigest())
    assert file.stat().st_mode == (tmp_path / "other").stat().st_mode


def test_a_failed_download_says_how_to_go_on(server, shapes, tmp_path):
    with pytest.raises(UserError, match=r"gone.pdparams: the download failed.*-o pretrain_weights=null"):
        ppcore.train(
            TINY_DETECTOR, shapes, {"pretrain_weights": f"{server.url}/gone.pdparams", "save_dir": tmp_path}
        )


def test_strict_loading_names_what_does_not_fit(tmp_path):
    tensors = arrays_of(detector(num_classes=2))
    tensors["stray"] = tensors.pop("head.boxes.bias")
    with pytest.raises(UserError) as raised:
        load_strictly(detector(num_classes=3), Weights(tmp_path / "w", tensors, {}))
    assert "head.scores.bias (file [2], model [3])" in str(raised.value)
    assert "in the model only: head.boxes.bias" in str(raised.value)
    assert "in the file only: stray" in str(raised.value)


def test_a_backbones_own_file_loads_leniently(tmp_path):
    source, model = detector().backbone, detector()
    paddle.save(source.state_dict(), str(tmp_path / "backbone.pdparams"))
    found = load_leniently(model, read_weights(fetch(tmp_path / "backbone")))
    np.testing.assert_equal(arrays_of(model.backbone), arrays_of(source))
    assert {name.split(".")[0] for name in found.missing} == {"neck", "head"}


def test_pretrained_weights_of_which_nothing_fits_are_refused(tmp_path):
    with pytest.raises(UserError, match="no tensor fits"):
        load_leniently(detector(), Weights(tmp_path / "w", {"other": np.ones(1)}, {}))


@pytest.mark.parametrize("count", [20, 80])
def test_nameless_weights_with_as_many_classes_as_voc_or_coco_keep_the_users_rows(tmp_path, count):
    names = ["person", "car", *(f"part {number}" for number in range(count - 2))]
    model = detector(num_classes=count)
    tensors = {name: array + 1 for name, array in arrays_of(model).items()}
    load_leniently(model, Weights(tmp_path / "w", tensors, {}), names)
    np.testing.assert_equal(arrays_of(model), tensors)


@pytest.mark.parametrize("description", [{}, {"facts": {"class_names": list("abcdefghijklmnopqrst")}}])
def test_class_rows_that_stay_random_are_never_reported_as_loaded(tmp_path, caplog, description):
    caplog.set_level("INFO", "ppcore")
    weights = Weights(tmp_path / "w", arrays_of(detector(num_classes=20)), description)
    load_leniently(detector(num_classes=2), weights, ["cone", "helmet"])
    assert "but 2 class(es) start from random values: cone, helmet" in caplog.text


def test_strict_loading_passes_over_the_anchors_that_paddledetection_stores(tmp_path):
    model = detector()
    tensors = {name: array + 1 for name, array in arrays_of(model).items()}
    anchors = {"yolo_head.anchor_points": np.ones((8400, 2)), "yolo_head.stride_tensor": np.ones((8400, 1))}
    load_strictly(model, Weights(tmp_path / "w", tensors | anchors, {}))
    np.testing.assert_equal(arrays_of(model), tensors)
