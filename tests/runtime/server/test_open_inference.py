import base64
import json

import numpy as np
import pytest
import tritonclient.http as triton
from hypothesis import given, settings
from hypothesis import strategies as st
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import ppcore
from ppcore.errors import UserError
from ppcore.media.image import encode_image, read_image
from ppcore.runtime.server.tensors import DTYPES, read_tensor
from ppcore.structures import Detections
from tests.support.bundles import FIXTURE, SCENE, assert_same_boxes
from tests.support.serving import serving

IMAGES = [read_image(SCENE), np.full((160, 160, 3), 50, np.uint8), read_image(SCENE)[::-1]]
FILES = np.array([encode_image(image, ".png") for image in IMAGES], object)


@pytest.fixture(scope="module")
def client():
    with serving(FIXTURE) as client:
        yield client


def connect(client):
    return triton.InferenceServerClient(f"127.0.0.1:{client.base_url.port}")


def tensor(name, array, **options):
    made = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, **options)


@pytest.mark.parametrize(
    "image",
    [
        tensor("image", FILES),
        tensor("image", FILES[:, None]),
        tensor("image", np.stack(IMAGES)),
        tensor("image", np.stack(IMAGES), binary_data=False),
        tensor("image", np.array([base64.b64encode(file) for file in FILES], object), binary_data=False),
    ],
)
def test_tritonclient_gets_pythons_answers(image, client):
    with connect(client) as remote:
        result = remote.infer("shapes", [image])
    boxes, scores, class_ids, labels, counts = map(
        result.as_numpy, ("boxes", "scores", "class_ids", "labels", "counts")
    )
    assert counts[0] > 1 and counts[1] == 0
    for row, expected in enumerate(ppcore.load(FIXTURE).predict(IMAGES)):
        own = slice(counts[row])
        assert_same_boxes(expected, Detections(boxes[row, own], scores[row, own], class_ids[row, own]))
        assert [label.decode() for label in labels[row, own]] == expected.labels


def test_chosen_outputs_parameters_and_empty_answers(client):
    outputs = [triton.InferRequestedOutput("boxes"), triton.InferRequestedOutput("labels", binary_data=False)]
    with connect(client) as remote:
        result = remote.infer(
            "shapes", [tensor("image", FILES)], "1", outputs, "mine", parameters={"threshold": 1}
        )
    assert result.get_response()["id"] == "mine" and result.as_numpy("scores") is None
    assert (result.as_numpy("boxes").shape, result.as_numpy("labels").shape) == ((3, 0, 4), (3, 0))


def test_health_metadata_and_errors(client):
    with connect(client) as remote:
        assert remote.is_server_live() and remote.is_server_ready() and remote.is_model_ready("shapes")
        assert not remote.is_model_ready("other") and not remote.is_model_ready("shapes", "2")
        assert "binary_tensor_data" in remote.get_server_metadata()["extensions"]
        metadata = remote.get_model_metadata("shapes")
        assert metadata["inputs"] == [{"name": "image", "datatype": "BYTES", "shape": [-1]}]
        assert {"name": "boxes", "datatype": "FP32", "shape": [-1, -1, 4]} in metadata["outputs"]
        for name, image, cause in [
            ("other", tensor("image", FILES), "This server has shapes"),
            ("shapes", tensor("photo", FILES), "inputs are image"),
            ("shapes", tensor("image", np.zeros((1, 3, 8, 8), np.float32)), "UINT8"),
            ("shapes", tensor("image", np.array([str(SCENE)], object)), "is not an image"),
        ]:
            with pytest.raises(InferenceServerException, match=cause):
                remote.infer(name, [image])


@pytest.mark.parametrize(
    "change, binary, header_length",
    [
        ({"parameters": {"binary_data_size": 9}}, b"123", None),
        ({"parameters": {"binary_data_size": 3}}, b"1234", None),
        ({"data": [1, 2, 300]}, b"", None),
        ({"data": [1, 2, 3], "shape": [10**12, 10**12, 1, 3]}, b"", None),
        ({"data": [], "shape": [10**12, 0, 1, 3]}, b"", None),
        ({"data": [1, 2, 3], "datatype": "PNG"}, b"", None),
        ({}, b"", None),
        ({"data": [1, 2, 3]}, b"", "-5"),
    ],
)
def test_a_malformed_tensor_gets_400(change, binary, header_length, client):
    header = json.dumps({"inputs": [{"name": "image", "datatype": "UINT8", "shape": [1, 1, 1, 3]} | change]})
    headers = {"Inference-Header-Content-Length": header_length or str(len(header))}
    response = client.post("/v2/models/shapes/infer", content=header.encode() + binary, headers=headers)
    assert response.status_code == 400 and response.json()["error"]


def test_rows_are_a_tensor_for_each_column(regression):
    columns = {"a": np.array([0.5, np.nan]), "b": np.int32([480, 510]), "c": np.float32([1, -1])}
    columns["name"] = np.array(["north", "südlich"], object)
    rows = [{name: values[row] for name, values in columns.items()} for row in range(2)]
    with serving(regression[1]) as client, connect(client) as remote:
        kinds = {each["name"]: each["datatype"] for each in remote.get_model_metadata("housing")["inputs"]}
        result = remote.infer("housing", [tensor(*pair) for pair in columns.items()])
    assert kinds == {"a": "FP64", "b": "FP64", "c": "FP64", "name": "BYTES"}
    assert result.as_numpy("y") == pytest.approx(
        [row["y"] for row in ppcore.load(regression[1]).predict(rows)]
    )


VALUES = st.recursive(st.none() | st.integers() | st.floats() | st.text(max_size=3), st.lists, max_leaves=4)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sampled_from(sorted(DTYPES)), st.lists(st.integers(0, 3), max_size=2), st.binary() | st.lists(VALUES)
)
def test_any_tensor_is_read_or_explained(datatype, shape, data):
    try:
        assert list(read_tensor("x", datatype, shape, data).shape) == shape
    except UserError as error:
        assert "the input x" in str(error)
