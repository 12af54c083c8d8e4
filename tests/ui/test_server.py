import os
import re
import socket
import sys

import httpx
import pytest

import ppcore
from ppcore.data.checking.problems import Cause
from tests.support import ROOT
from tests.support.datasets import BOX, picture, write_files, write_set
from tests.support.page import serving

SCRIPTS = ROOT / "ppcore/ui/static/js"


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = write_set(tmp_path / "set", "voc", {"a.png": [BOX], "b.png": [BOX]})
    write_files(folder, {"new/broken.png": b"words", os.fsdecode(b"new/\xff.png"): picture(0)})
    write_files(tmp_path, {"outside.png": None, "outside/report.html": "secret"})
    with serving(folder) as link, httpx.Client(base_url=link, trust_env=False, timeout=120) as client:
        yield client


def test_only_the_link_from_its_own_page_is_answered(client):
    port, origin = client.base_url.port, f"http://127.0.0.1:{client.base_url.port}"
    assert client.get("api/set", headers={"Origin": origin}).status_code == 200
    assert client.get("api/set", headers={"Host": "localhost:1234"}).status_code == 200
    for path in ("/", "/api/set", "/static/js/main.js", f"{client.base_url.path[:-2]}/api/set", "/猫/"):
        assert client.get(f"{origin}{path}").status_code == 403
    for headers in ({"Host": f"example.test:{port}"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        assert client.post("api/classes/add", json={"name": "bird"}, headers=headers).status_code == 403
    assert [each["name"] for each in client.get("api/set").json()["classes"]] == ["cat"]


@pytest.mark.parametrize(
    "path",
    [
        "api/photos/..%2Foutside.png/image",
        "api/photos/a.png/image",
        "api/runs/..%2Foutside/report",
        "api/runs/outside/report",
        "static/..%2Fapp.py",
    ],
)
def test_no_file_is_served_by_its_path(client, path):
    assert client.get(path).status_code in (400, 404)


def test_a_broken_photo_is_explained_and_an_odd_name_is_labelled(client, tmp_path):
    broken, odd = client.get("api/photos", params={"show": "unlabelled"}).json()
    assert "broken.png: is not an image" in client.get(f"api/photos/{broken}").json()["error"]
    version = client.get(f"api/photos/{odd}").json()["version"]
    body = {"version": version, "objects": [{"label": "cat", "box": [1, 1, 9, 9]}]}
    assert client.put(f"api/photos/{odd}", json=body).json()["status"] == "reviewed"
    assert client.put(f"api/photos/{odd}", json=body).status_code == 409
    assert ppcore.check(tmp_path / "set").to_dict()["images"] == 3


def test_only_the_offered_configs_are_trained(client):
    answer = client.post("api/runs", json={"config": "other.yml", "minutes": 1})
    assert "Choose from quick_n, quick, quick_l" in answer.json()["error"]


def test_faults_at_the_start_are_explained(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ppcore.UserError, match="--port"):
        ppcore.ui(tmp_path, port=taken.getsockname()[1])
    with pytest.raises(ppcore.UserError, match="holds no images"):
        ppcore.ui(tmp_path, port=0)
    with pytest.raises(ppcore.UserError, match="Check --weights"):
        ppcore.ui(tmp_path, port=0, weights=tmp_path / "none.pdparams")
    monkeypatch.setitem(sys.modules, "psutil", None)
    with pytest.raises(ppcore.UserError, match=re.escape('pip install ".[ui]"')):
        ppcore.ui(tmp_path, port=0)


def test_every_text_has_its_chinese_with_the_same_blanks():
    code = "".join(file.read_text("utf-8") for file in SCRIPTS.rglob("*.js"))
    english = set(re.findall(r'\bt\("([^"]+)"', code))
    chinese = dict(
        re.findall(r'^  "([^"]+)":\s+"([^"]+)",', (SCRIPTS / "chinese.js").read_text("utf-8"), re.M)
    )
    assert english - chinese.keys() == set()
    assert chinese.keys() - english <= {cause.summary for cause in Cause}
    for text, translation in chinese.items():
        assert set(re.findall(r"\{\w+}", text)) == set(re.findall(r"\{\w+}", translation)), text
