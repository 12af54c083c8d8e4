import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppcore
from ppcore.cli.main import main
from ppcore.errors import UserError
from ppcore.processors.rows import RowProcessor
from ppcore.runtime.bundle import Bundle, as_plain
from tests.support import ROOT, run
from tests.support.bundles import CHECKPOINT, FIXTURE, FIXTURES, SCENE, assert_same_boxes, detections

# Runs the command line as if only ppcore's own requirements, and theirs, were installed.
BARE = """
import sys, tomllib
from importlib.metadata import packages_distributions, requires
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

def needed(lines):
    names = {r.name for r in map(Requirement, lines) if not r.marker or r.marker.evaluate({"extra": ""})}
    return set(map(canonicalize_name, names)).union(*(needed(requires(name) or ()) for name in names))

with open("pyproject.toml", "rb") as file:
    allowed = {"ppcore", *needed(tomllib.load(file)["project"]["dependencies"])}
assert "paddlepaddle" not in allowed
for module, owners in packages_distributions().items():
    if not allowed & set(map(canonicalize_name, owners)) and module not in sys.stdlib_module_names:
        sys.modules.setdefault(module, None)

from ppcore.cli.main import main
sys.exit(main())
"""


def bare(*arguments):
    return run([sys.executable, "-c", BARE, *map(str, arguments)], cwd=ROOT)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "paddle"])
def test_the_version_1_bundle_still_gives_its_recorded_answer(backend):
    """Never export this fixture again. A new format version gets a new one beside it."""
    recorded = json.loads((FIXTURES / "v1_scene.json").read_text())
    found = ppcore.load(FIXTURE, backend=backend).predict(SCENE)
    assert_same_boxes(detections(recorded), found)
    assert found.labels == recorded["labels"]


def test_a_bare_install_evaluates_and_predicts(shapes, regression, tmp_path):
    _, rows_bundle, table = regression
    for arguments, written in [
        (["eval", "--weights", FIXTURE, "--data", shapes, "--output_eval", tmp_path], "report.html"),
        (["infer", "--weights", FIXTURE, "--infer_img", SCENE, "--output_dir", tmp_path], SCENE.name),
        (["infer", "--weights", rows_bundle, "--infer_file", table, "--output_dir", tmp_path], "table_*.csv"),
    ]:
        done = bare(*arguments)
        assert done.returncode == 0, done.output
        assert list(tmp_path.glob(written))


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["serve", FIXTURE], '".[serve]"'),
        (["export", "--weights", FIXTURE, "--format", "mnn"], '".[mobile]"'),
        (["infer", "--weights", FIXTURE, "--backend", "openvino", "--infer_img", SCENE], '".[openvino]"'),
        (["infer", "--weights", CHECKPOINT, "--infer_img", SCENE], '".[cpu]"'),
        *(([verb, "-c", "quick"], '".[cpu]"') for verb in ("train", "inspect", "distill")),
        *(([verb, "--weights", CHECKPOINT], '".[cpu]"') for verb in ("prune", "quantize", "compress")),
        (["quantize", "--weights", FIXTURE], '".[cpu]"'),
        (["convert", CHECKPOINT, "-c", "quick", "--output", "unwritten.pdparams"], '".[cpu]"'),
    ],
)
def test_a_bare_install_names_the_missing_extra(arguments, message):
    done = bare(*arguments)
    assert done.returncode == 2 and message in done.stderr and len(done.stderr.splitlines()) == 1, done.output


def test_telemetry_is_off_before_an_engine_is_imported():
    script = f"""
import os, sys, ppcore
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
seen = []
sys.addaudithook(lambda event, args: event == "import" and args[0] == "onnxruntime" and seen.append(os.environ.get("ORT_DISABLE_TELEMETRY")))
for backend in ("onnxruntime", "openvino"):
    ppcore.load({str(FIXTURE)!r}, backend=backend)
print(seen, [name for name, module in sys.modules.items() if module and name.startswith(("openvino_tel", "paddle"))])
"""  # noqa: E501
    done = run([sys.executable, "-c", script])
    assert done.stdout.strip() == "['1'] []", done.output


def test_benchmark_gives_percentiles_for_each_stage(capsys):
    assert main(["infer", "--weights", str(FIXTURE), "--infer_img", str(SCENE), "--benchmark"]) == 0
    header, *rows, _ = capsys.readouterr().out.splitlines()
    times = {name: list(map(float, values)) for name, *values in map(str.split, rows)}
    assert header.split() == ["ms", "p50", "p90", "p99"]
    assert list(times) == ["preprocess", "network", "postprocess", "total"]
    assert all(0 < low <= middle <= high for low, middle, high in times.values())


def test_options_and_configs_choose_a_bundles_data_and_processing(shapes, tmp_path, capsys):
    def evaluate(*flags):
        assert main(["eval", "--output_eval", str(tmp_path), *map(str, flags)]) == 0
        return json.loads((tmp_path / "metrics.json").read_text())["mAP"]

    config = tmp_path / "set.yml"
    config.write_text(f"_BASE_: [quick]\nEvalDataset: !LabelledFolder {{path: '{shapes}', split: val}}\n")
    plain = evaluate("--weights", FIXTURE, "--data", shapes)
    assert evaluate("-c", config, "-o", f"weights={FIXTURE / 'model.onnx'}") == plain
    one_box = ["--weights", FIXTURE, "-c", config, "-o", "processor.find_boxes.nms.keep_top_k=1"]
    assert plain > evaluate(*one_box) != evaluate(*one_box, "map_type=11point")

    for flags, message in [
        (["--weights", FIXTURE], "names no EvalDataset"),
        (["--weights", FIXTURE, "-o", "MultiClassNMS.keep_top_k=1"], "has no effect on a bundle"),
        (["--weights", FIXTURE, "-o", "processor.treshold=1"], "Did you mean threshold?"),
        (["--weights", CHECKPOINT, "--backend", "mnn"], "are for bundles"),
    ]:
        assert main(["eval", *map(str, flags)]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "file, change, message",
    [
        (
            "infer_cfg.yml",
            lambda raw: raw.replace(b"format_version: 1", b"format_version: 2"),
            "newer ppcore",
        ),
        ("infer_cfg.yml", lambda raw: b"mode: paddle\narch: YOLO\n", "ppcore did not write it"),
        ("infer_cfg.yml", lambda raw: b"", "ppcore did not write it"),
        ("infer_cfg.yml", lambda raw: raw[: raw.index(b"outputs:")], "needs a value for outputs"),
        ("infer_cfg.yml", lambda raw: raw.replace(b"Permute", b"Mine"), r"infer_cfg.yml:\d+: .*--plugin"),
        ("infer_cfg.yml", lambda raw: raw.replace(b"height, width", b"64, 64"), "preprocessing gave"),
        ("model.onnx", lambda raw: b"", "model.onnx: is missing or empty"),
        ("model.onnx", lambda raw: raw[:5000], "model.onnx: cannot be loaded"),
    ],
)
def test_a_damaged_bundle_is_explained(file, change, message, bundle):
    (bundle / file).write_bytes(change((bundle / file).read_bytes()))
    with pytest.raises(UserError, match=message):
        ppcore.load(bundle).predict(SCENE)


@pytest.mark.parametrize(
    "choice, message",
    [
        ({"backend": "onnx-runtime"}, "Did you mean onnxruntime"),
        ({"backend": "mnn"}, "--format mnn"),
        ({"providers": ["tensorrt", "cpu"]}, "has no provider tensorrt"),
        ({"providers": ["cpu"], "backend": "paddle"}, "Providers are ONNX Runtime's"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_an_engine_that_cannot_be_had_is_refused(choice, message):
    with pytest.raises(UserError, match=message):
        ppcore.load(FIXTURE, **choice)


def test_a_provider_takes_its_short_or_its_full_name():
    answers = [
        ppcore.load(FIXTURE, providers=[name]).predict(SCENE) for name in ("CPU", "CPUExecutionProvider")
    ]
    assert_same_boxes(*answers)


def test_a_part_that_cannot_be_rebuilt_is_refused():
    with pytest.raises(UserError, match="function cannot be stored"):
        as_plain(replace(ppcore.load(FIXTURE).processor, sample_transforms=[lambda sample: sample]))


AWKWARD = [
    "name",
    "type",
    "1e3",
    "010",
    "None",
    "no",
    "a: b",
    "#",
    "<<",
    "停\u3000车",
    "a\xa0b",
    "\u202f",
    " x",
    "a\r\nb",
]
NAMES = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=8)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(NAMES, min_size=1, max_size=4), st.floats(allow_nan=False))
def test_any_names_and_numbers_survive_the_description(tmp_path_factory, names, number):
    folder = tmp_path_factory.mktemp("described")
    processor = RowProcessor(
        {name: [number, 1e-7] for name in names}, names, {names[0]: names}, {"y": [0, 1]}
    )
    facts = {"vocabulary": "\n".join(names) * 2001, "other": {"vocabulary": "x" * 3000}, "count": np.int64(3)}
    replace(Bundle.open(FIXTURE).description, processor=processor, facts=facts).write(folder)
    read = Bundle.open(folder).description
    assert (read.processor, read.facts) == (processor, facts)
    assert (folder / "infer_cfg.yml").stat().st_size < 3000
