"""`hf://` through the Hub's real client, against a stand-in for the Hub on loopback."""

import logging
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from ppcore import UserError
from ppcore.weights.fetch import fetch
from ppcore.weights.text_checkpoint import describe_text_model
from tests.support import ROOT

FIRST, SECOND = "1" * 40, "2" * 40
PIECE = bytes(1 << 16)
TEXT_MODEL = ROOT / "tests/modeling/text/references/BertForMaskedLM"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, model, _, revision, name = self.path.split("/")
        commit = {"main": SECOND}.get(revision, revision)
        self.server.requests += 1
        status, headers, body = 200, {}, commit.encode()
        if model == "silent":
            time.sleep(1.5)
        if model == "gated":
            status, headers = 401, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Accept the licence"}
        elif model == "blocked" or (model == "text" and name != "config.json"):
            status, headers = 403, {"X-Error-Message": "Your token may not read this"}
        elif model == "text":
            body = (TEXT_MODEL / name).read_bytes()
        elif model in ("stalled", "trickling"):
            body = 25 * PIECE
        elif model == "down" or (model == "busy" and self.server.requests == 1):
            status = 503
        elif name != "pytorch_model.bin":
            status, headers = 404, {"X-Error-Code": "EntryNotFound"}
        self.send_response(status)
        for header in {
            "X-Repo-Commit": commit,
            "ETag": commit,
            "Content-Length": len(body),
            **headers,
        }.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET" and model in ("stalled", "trickling"):
            for _ in range(25):
                self.wfile.write(PIECE)
                self.server.is_over.wait() if model == "stalled" else time.sleep(0.2)
        elif self.command == "GET":
            time.sleep(1.5 * (model == "slow"))
            self.wfile.write(body)

    do_GET = do_HEAD


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, url = 0, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_revision_chooses_the_file_and_is_then_read_from_the_cache(hub):
    assert fetch("hf://owner/model").read_text() == SECOND
    assert fetch(f"hf://owner/model@{FIRST}").read_text() == FIRST
    hub.requests = 0
    assert fetch(f"hf://owner/model@{FIRST}/pytorch_model.bin").read_text() == FIRST
    assert hub.requests == 0


def test_a_busy_hub_is_asked_again():
    assert fetch("hf://owner/busy/pytorch_model.bin").read_text() == SECOND


@pytest.mark.parametrize(
    ("location", "reason"),
    [("gated", "Accept the licence"), ("blocked", "may not read this"), ("model/other", "it has no other")],
)
def test_a_refusal_keeps_the_hubs_reason(location, reason):
    with pytest.raises(UserError, match=reason):
        fetch(f"hf://owner/{location}")


def test_a_file_that_was_refused_is_not_taken_for_absent():
    with pytest.raises(UserError, match=r"tokenizer\w*\.json: .*may not read this"):
        describe_text_model("hf://owner/text")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
    monkeypatch.setattr("ppcore.weights.fetch.HUB_SECONDS", 1)


@pytest.mark.parametrize("model", ["silent", "down"])
def test_a_hub_out_of_reach_is_announced_and_soon_given_up(impatient, model, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ppcore"), "handlers", [caplog.handler])
    start = time.monotonic()
    with (
        caplog.at_level("INFO", "ppcore"),
        pytest.raises(UserError, match=r"HF_ENDPOINT.*HF_HUB_DISABLE_XET"),
    ):
        fetch(f"hf://owner/{model}")
    assert time.monotonic() - start < 10 and f"owner/{model} from Hugging Face" in caplog.text


def test_a_slow_download_goes_on_and_the_users_time_out_wins(impatient, monkeypatch):
    assert fetch("hf://owner/slow/pytorch_model.bin").read_text() == SECOND
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert fetch("hf://owner/silent/pytorch_model.bin").read_text() == SECOND


def test_the_shipped_configs_pin_their_weights():
    lines = [line for path in ROOT.glob("configs/**/*.yml") for line in path.read_text().splitlines()]
    locations = [line.split()[1] for line in lines if "weights: hf://" in line and line[0] != "#"]
    assert locations and [each for each in locations if len(each.partition("@")[2].split("/")[0]) != 40] == []


def test_a_download_that_stalls_is_given_up_and_one_that_trickles_is_not(hub, monkeypatch):
    monkeypatch.delenv("HF_HUB_DOWNLOAD_TIMEOUT", raising=False)
    monkeypatch.setattr("ppcore.weights.fetch.PAUSE_SECONDS", 4)
    hub.is_over = threading.Event()
    try:
        with pytest.raises(UserError, match=r"nothing arrived for 4 s.*HF_ENDPOINT"):
            fetch("hf://owner/stalled/pytorch_model.bin")
    finally:
        hub.is_over.set()
    assert fetch("hf://owner/trickling/pytorch_model.bin").stat().st_size == 25 * len(PIECE)
