import base64
import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import cv2
import httpx
import numpy as np
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.errors import UserError
from ppcore.media.image import encode_image, read_image
from ppcore.processors.transforms import Decode
from ppcore.runtime.bundle import Bundle
from ppcore.runtime.inputs import TextInput
from tests.support.bundles import (
    FIXTURE,
    RELEASED,
    SCENE,
    FindsEveryField,
    assert_same_boxes,
    detections,
    with_processor,
)
from tests.support.objects import EXTRAS, every_field
from tests.support.serving import metric, serving, wait_until

PNG = SCENE.read_bytes()
BASE64 = base64.b64encode(PNG).decode()


@pytest.fixture(scope="module")
def client():
    with serving(FIXTURE, max_body_mb=1, max_megapixels=1) as client:
        yield client


@pytest.fixture(scope="module")
def model():
    return ppcore.load(FIXTURE)


def answers(response):
    assert response.status_code == 200, response.text
    return [detections(record) for record in response.json()["predictions"]]


def started_upload(port, length):
    connection = socket.create_connection(("127.0.0.1", port), timeout=30)
    connection.sendall(
        f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()
    )
    return connection


class Held:
    """Keeps the network waiting, so that requests pile up."""

    def __init__(self):
        self.release, self.sizes = threading.Event(), []

    def __call__(self, backend):
        def held(batch):
            self.sizes.append(len(batch["image"]))
            self.release.wait(30)
            return backend(batch)

        return held


@pytest.mark.parametrize(
    "request_",
    [
        {"files": {"file": ("scene.png", PNG)}},
        {"content": PNG},
        {"content": PNG, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"json": {"inputs": [BASE64]}},
        {"json": {"inputs": [f"data:image/png;base64,{base64.encodebytes(PNG).decode()}"]}},
        {"content": f'{{"inputs": ["{BASE64}"]}}'},
    ],
)
def test_every_way_of_sending_a_photo_gives_pythons_answer(request_, client, model):
    response = client.post("/predict", **request_)
    assert_same_boxes(model.predict(SCENE), *answers(response))
    assert response.json()["predictions"][0]["labels"] == model.predict(SCENE).labels


def test_many_files_are_answered_in_order_at_the_threshold_asked(client, model):
    images = [read_image(SCENE)[: 160 - 9 * n] for n in range(11)]
    files = [("file", encode_image(image, ".png")) for image in images]
    found = answers(client.post("/predict", files=files, data={"threshold": "0.05"}))
    for pair in zip(model.predict(images, 0.05), found, strict=True):
        assert_same_boxes(*pair)
    assert not len(*answers(client.post("/predict?threshold=1", content=PNG)))
    assert not len(*answers(client.post("/predict", json={"inputs": [BASE64], "threshold": 1})))


def test_a_request_may_choose_classes_but_not_what_costs_memory(client):
    [everything] = answers(client.post("/predict?threshold=0.05", content=PNG))
    expected = everything.class_ids[everything.class_ids != 1].tolist()
    assert 0 < len(expected) < len(everything)
    for asked in (
        {"content": PNG, "params": {"threshold": 0.05, "classes": ["circle", "2"]}},
        {"files": {"file": PNG}, "data": {"threshold": "0.05", "classes": ["circle", "triangle"]}},
        {"json": {"inputs": [BASE64], "threshold": 0.05, "classes": [0, 2]}},
    ):
        [found] = answers(client.post("/predict", **asked))
        assert found.class_ids.tolist() == expected
    assert "Did you mean circle" in client.post("/predict?classes=cirle", content=PNG).json()["error"]
    assert client.post("/predict?image_size=4096", content=PNG).status_code == 400


@pytest.mark.parametrize(
    "request_, status, cause",
    [
        ({"files": {"file": ("notes.jpg", b"words")}}, 400, "notes.jpg: is not an image"),
        ({"content": PNG[:500]}, 400, "damaged or cut short"),
        ({}, 400, "holds no input"),
        ({"json": {"inputs": [BASE64, 3]}}, 400, "input 1: is not base64"),
        ({"json": {"inputs": [str(SCENE)]}}, 400, "paths and URLs are never opened"),
        ({"content": str(SCENE)}, 400, "is not an image"),
        ({"files": {"file": (None, str(SCENE))}}, 400, "is text, not a file"),
        ({"json": {"images": [BASE64]}}, 400, "inputs: Field required"),
        ({"json": {"inputs": [BASE64], "threshold": 50}}, 400, "threshold"),
        ({"content": PNG, "params": {"treshold": 0.5}}, 400, "treshold"),
        ({"content": PNG, "params": {"threshold": "nan"}}, 400, "threshold"),
        ({"content": b'{"inputs": ' + b"[" * 100_000}, 400, "not valid JSON"),
        (
            {"content": b"--x\r\nbroken", "headers": {"Content-Type": "multipart/form-data; boundary=x"}},
            400,
            "",
        ),
        ({"content": PNG, "headers": {"Content-Encoding": "gzip"}}, 415, "Compressed"),
        ({"content": bytes(2**20 + 1)}, 413, "over 1 MB"),
        ({"content": [bytes(2**19)] * 3}, 413, "over 1 MB"),
        ({"content": encode_image(np.zeros((1001, 1000, 3), np.uint8), ".png")}, 413, "1,000,000 pixels"),
        ({"json": {"inputs": [""] * 1001}}, 413, "1001 inputs"),
    ],
)
def test_a_bad_request_gets_its_cause(request_, status, cause, client):
    response = client.post("/predict", **request_)
    assert response.status_code == status and cause in response.json()["error"]
    wait_until(lambda: metric(client, "ppcore_requests_in_flight") == 0)


def test_a_16_bit_file_gets_the_models_own_stretch(model, tmp_path):
    steps = [Decode([7000, 7255]), *model.processor.sample_transforms[1:]]
    bundle = with_processor(tmp_path / "bundle", sample_transforms=steps)
    narrow = cv2.imencode(".png", read_image(SCENE)[..., ::-1].astype(np.uint16) + 7000)[1].tobytes()
    with serving(bundle) as client:
        assert_same_boxes(model.predict(SCENE), *answers(client.post("/predict", content=narrow)))


def test_a_url_in_a_request_is_not_fetched(client):
    with socket.create_server(("127.0.0.1", 0)) as own_listener:
        own_listener.setblocking(False)
        url = f"http://127.0.0.1:{own_listener.getsockname()[1]}/scene.png"
        assert client.post("/predict", json={"inputs": [url]}).status_code == 400
        with pytest.raises(BlockingIOError):
            own_listener.accept()


def test_health_metrics_and_docs(client):
    served = metric(client, 'ppcore_requests_total{status="200"}')
    client.post("/predict", content=PNG)
    wait_until(lambda: metric(client, 'ppcore_requests_total{status="200"}') == served + 1)
    assert metric(client, "ppcore_request_seconds_count") == served + 1
    assert client.get("/health").json() == {"status": "ready"}
    assert "openapi.json" in client.get("/docs").text
    paths = client.get("/openapi.json").json()["paths"]
    assert "multipart/form-data" in paths["/predict"]["post"]["requestBody"]["content"]
    assert "/v2/models/{name}/infer" in paths
    assert client.get("/predict").json() == {"error": "Method Not Allowed"}


def test_waiting_requests_share_batches_and_each_gets_its_own_answer(model):
    images = [np.roll(read_image(SCENE), 7 * n, axis=1)[: 160 if n % 3 else 100] for n in range(12)]
    held = Held()
    with (
        serving(FIXTURE, wrap_backend=held, max_batch=4, max_queue=12) as client,
        ThreadPoolExecutor(12) as pool,
    ):
        sent = [pool.submit(client.post, "/predict", content=encode_image(each, ".png")) for each in images]
        wait_until(lambda: metric(client, "ppcore_requests_in_flight") == 12)
        refused = client.post("/predict", content=PNG)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert client.get("/health").status_code == 200
        held.release.set()
        for image, response in zip(images, sent, strict=True):
            assert_same_boxes(model.predict(image), *answers(response.result()))
        assert sum(held.sizes) == 12 and 1 < max(held.sizes) <= 4
        assert answers(client.post("/predict", content=PNG))


def test_an_input_that_breaks_the_network_fails_alone():
    def breaks_on_black(backend):
        def run(batch):
            if (batch["image"].std(axis=(2, 3)) < 1e-3).any():
                raise RuntimeError("a private detail")
            return backend(batch)

        return run

    held, black = Held(), encode_image(np.zeros((160, 160, 3), np.uint8), ".png")
    with (
        serving(FIXTURE, wrap_backend=lambda backend: held(breaks_on_black(backend))) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        sent = [pool.submit(client.post, "/predict", content=PNG)]
        wait_until(lambda: held.sizes)
        sent += [pool.submit(client.post, "/predict", content=body) for body in (PNG, black, PNG)]
        wait_until(lambda: metric(client, "ppcore_requests_in_flight") == 4)
        held.release.set()
        assert [each.result().status_code for each in sent] == [200, 200, 500, 200]
        assert "private" not in sent[2].result().text


def test_uploads_that_stall_or_stop_give_up_their_place():
    with serving(FIXTURE, max_queue=1, upload_seconds=1) as client:
        with started_upload(client.base_url.port, 100) as stalled:
            assert stalled.recv(100).startswith(b"HTTP/1.1 408")
        started_upload(client.base_url.port, 100).close()
        wait_until(lambda: metric(client, 'ppcore_requests_total{status="499"}') == 1)
        assert answers(client.post("/predict", content=PNG))


def test_connections_that_never_finish_a_request_are_closed():
    def is_closed(connection, trickle):
        try:
            connection.send(trickle)
            return not connection.recv(9999)
        except BlockingIOError:
            return False
        except ConnectionError:
            return True

    beginnings = {
        b"": b"",
        b"GET /health HTTP/1.1\r\nX: ": b"x",
        b"GET /health HTTP/1.1\r\n\r\nGET /health HTTP/1.1\r\nX: ": b"x",
        b"GET /health HTTP/1.1\r\nContent-Length: 99999\r\n\r\n": b"x",
        b"POST /predict HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n": b"x",  # refused at once
    }
    held = Held()
    with serving(FIXTURE, wrap_backend=held, upload_seconds=1) as client, ExitStack() as stack:
        assert client.get("/health").is_success
        slow = stack.enter_context(started_upload(client.base_url.port, len(PNG)))
        slow.sendall(PNG)
        stalled = {}
        for beginning, trickle in beginnings.items():
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port)))
            connection.sendall(beginning)
            connection.setblocking(False)
            stalled[connection] = trickle
        wait_until(lambda: all([is_closed(*each) for each in stalled.items()]))  # noqa: C419
        held.release.set()
        assert slow.recv(100).startswith(b"HTTP/1.1 200"), "the model's own time does not count"


def test_headers_that_never_end_are_cut_off(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port), 30) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"x" * 30_000_000)


def test_a_huge_text_is_refused_in_every_form():
    text = "字" * 400_000
    tensor = {"name": "text", "shape": [1], "datatype": "BYTES", "data": [text]}
    with serving(RELEASED / "bert_finetune") as client:
        for route, request in [
            ("/predict", {"content": text.encode()}),
            ("/predict", {"files": {"file": text.encode()}}),
            ("/predict", {"json": {"inputs": ["a", {"text": text[::2], "text_pair": text[::2]}]}}),
            ("/v2/models/bert_finetune/infer", {"json": {"inputs": [tensor]}}),
        ]:
            response = client.post(route, **request)
            assert (
                response.status_code == 413 and "over 1 MB, the limit for a text" in response.json()["error"]
            )


@pytest.mark.parametrize("name", ["bert_finetune", "bert_mlm", "crnn", "housing"])
def test_the_examples_in_the_docs_work(name):
    with serving(RELEASED / name) as client:
        paths = client.get("/openapi.json").json()["paths"]
        for path in ("/predict", "/v2/models/{name}/infer"):
            example = paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
            assert client.post(path.format(name=name), json=example).status_code == 200
        offered = [each["name"] for each in paths["/predict"]["post"].get("parameters", [])]
        assert offered == (["threshold"] if name == "crnn" else []), "only what this model takes"


def test_a_key_outside_ascii_is_taken_as_each_client_sends_it():
    with serving(FIXTURE, api_key="voilà") as client:
        for key, status in [("voilà".encode(), 200), ("voilà".encode("latin-1"), 200), (b"voila", 401)]:
            assert client.get("/classes", headers={"Authorization": b"Bearer " + key}).status_code == status


def test_the_api_key_guards_all_but_health_and_the_pages():
    with serving(FIXTURE, api_key="sesame") as client:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"X-API-Key": "sésame".encode()}):
            for path in ("/predict", "/v2/models/shapes/infer"):
                assert client.post(path, content=PNG, headers=headers).status_code == 401
            assert client.get("/metrics", headers=headers).status_code == 401
        for headers in ({"Authorization": "Bearer sesame"}, {"X-API-Key": "sesame"}):
            assert answers(client.post("/predict", content=PNG, headers=headers))
        assert {client.get(path).status_code for path in ("/", "/docs", "/health", "/v2/health/ready")} == {
            200
        }


def test_rows_are_served_too(regression):
    row = {"name": "südlich", "a": 0.5, "b": None, "c": -1}
    with serving(regression[1]) as client:
        found = client.post("/predict", json={"inputs": [row] * 20}).json()["predictions"]
        assert found == [pytest.approx(ppcore.load(regression[1]).predict(row))] * 20
        assert "warnings" not in client.post("/predict", json={"inputs": [row]}).json()
        [warning] = client.post("/predict", json={"inputs": [row, row | {"name": "east"}]}).json()["warnings"]
        assert warning.startswith("input 1: name is 'east', which the model does not know")
        columns = [{"name": name, "shape": [1], "datatype": "FP64", "data": [7]} for name in row]
        answer = client.post("/v2/models/housing/infer", json={"inputs": columns}).json()
        assert "does not know" in answer["parameters"]["warnings"]
        for bad, cause in [({"name": "north"}, "needs a column a"), (row | {"a": "x"}, "takes numbers")]:
            assert cause in client.post("/predict", json={"inputs": [bad]}).json()["error"]
        for bad in (row | {"a": 10**400}, row | {"a": [1]}, "table.csv"):
            assert client.post("/predict", json={"inputs": [bad]}).status_code == 400


def test_every_field_is_served_by_both_protocols(tmp_path):
    rows = every_field().to_dicts()[:2]
    with serving(with_processor(tmp_path / "bundle", find_boxes=FindsEveryField())) as client:
        [found] = client.post("/predict", content=PNG).json()["predictions"]
        image = {"name": "image", "shape": [1], "datatype": "BYTES", "data": [BASE64]}
        outputs = client.post("/v2/models/shapes/infer", json={"inputs": [image]}).json()["outputs"]
    tensors = {each["name"]: np.reshape(each["data"], each["shape"])[0].tolist() for each in outputs}
    for name, key in zip(EXTRAS, ("mask", "polygons", "corners", "keypoints", "track_id"), strict=True):
        sent = list(map(json.loads, tensors[name])) if name in ("masks", "polygons") else tensors[name]
        assert found[name] == sent == [row[key] for row in rows]


def test_text_arrives_as_strings_pairs_or_files():
    kind, pair = TextInput("an example"), {"text": "a", "text_pair": "b"}
    assert [kind.source(item, "") for item in ("héllo", "héllo".encode(), pair)] == ["héllo", "héllo", pair]
    assert kind.items({"text": np.array([[b"a", b"b"]], object)}) == [pair]
    for bad in (3, {"text": 3}, {"txt": "a"}, "\ud800"):
        with pytest.raises(UserError, match="is not text"):
            kind.source(bad, "input 0")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_command_listens_on_loopback_and_finishes_its_work_before_it_stops(stop):
    command = [sys.executable, "-m", "ppcore", "serve", FIXTURE, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = httpx.URL(server.stdout.readline().split()[2])
            assert url.host == "127.0.0.1"
            with (
                started_upload(url.port, len(PNG)) as upload,
                httpx.Client(base_url=url, trust_env=False) as client,
            ):
                wait_until(lambda: metric(client, "ppcore_requests_in_flight") == 1)
                server.send_signal(stop)
                with pytest.raises(httpx.TransportError):
                    wait_until(lambda: client.get("/health").status_code != 200)
                upload.sendall(PNG)
                assert upload.recv(100).startswith(b"HTTP/1.1 200")
            assert (server.wait(30), server.stderr.read()) == (0, "")
        finally:
            server.kill()


def test_the_function_takes_predicts_options(model, capsys):
    def ask():
        printed = []
        wait_until(lambda: printed.extend(capsys.readouterr().out.split()) or len(printed) > 2)
        try:
            return answers(httpx.post(f"{printed[2]}predict", content=PNG, trust_env=False, timeout=60))
        finally:
            signal.raise_signal(signal.SIGINT)

    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(ask)
        ppcore.serve(FIXTURE, port=0, threads=1, image_size=192, slice_size=128)
    assert_same_boxes(model.predict(SCENE, image_size=192, slice_size=128), *asked.result())


def test_the_command_explains_what_stops_it(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            ([FIXTURE, "--port", taken.getsockname()[1]], "Choose another --host or --port"),
            ([tmp_path], "is not a bundle"),
            ([FIXTURE, "--max_queue", 0], "above 0"),
            ([FIXTURE, "--api_key", ""], "key is empty"),
        ]:
            assert main(["serve", *map(str, arguments)]) == 2
            assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example:8000"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_a_local_server_answers_no_other_site(client, headers, status):
    assert client.post("/predict", content=PNG, headers=headers).status_code == status
    assert client.get("/", headers=headers).status_code == status


def test_a_server_with_a_key_may_stand_behind_a_proxy():
    with serving(FIXTURE, api_key="key") as client:
        assert client.get("/classes", headers={"Host": "models.example", "X-API-Key": "key"}).is_success


def test_nothing_of_a_tables_values_is_served_without_the_key(regression):
    learnt = Bundle.open(regression[1]).description.takes["example"]
    with serving(regression[1], api_key="key") as client:
        shown = "".join(client.get(path).text for path in ("/", "/docs", "/openapi.json"))
        assert [value for value in learnt.values() if str(value) in shown] == []
        body = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
        example = body["content"]["application/json"]["example"]
        assert client.post("/predict", json=example, headers={"X-API-Key": "key"}).is_success
