import shutil
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

from ppcore.config.loader import shipped_configs
from tests.support import ROOT, run

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def installed_by(extra, python="3.11"):
    names = set()
    for each in map(Requirement, PROJECT["optional-dependencies"][extra]):
        if each.name == "ppcore":
            names = names.union(*(installed_by(other, python) for other in each.extras))
        elif not each.marker or each.marker.evaluate({"python_version": python}):
            names.add(each.name)
    return names


def test_the_tests_can_be_installed_beside_a_gpu_build_and_training_on_python_3_13():
    extras = PROJECT["optional-dependencies"]
    assert {extra for extra in extras if "paddlepaddle" in installed_by(extra)} == {"cpu", "dev"}
    assert installed_by("dev") - installed_by("test") == {"paddlepaddle"}
    assert installed_by("cpu") - installed_by("cpu", "3.13") == {"paddle2onnx"}


def test_the_bare_runtime_has_no_encoder_under_the_gpl():
    assert not {"av", "pillow-heif"} & {Requirement(line).name for line in PROJECT["dependencies"]}
    assert all("av" in installed_by(extra) for extra in ("video", "cpu", "gpu", "test"))


@pytest.mark.parametrize(("goal", "extra"), [("demo", "train"), ("test", "test")])
def test_make_finds_a_supported_python_and_keeps_a_gpu_build(tmp_path, goal, extra):
    (tmp_path / "venv/lib/python3.12/site-packages/paddlepaddle_gpu-3.2.2.dist-info").mkdir(parents=True)
    (tmp_path / "python3.12").symlink_to(shutil.which("true"))
    command = [shutil.which("make"), "--dry-run", "-C", ROOT, goal, f"VENV={tmp_path}/venv"]
    planned = run(command, env={"PATH": str(tmp_path)}).stdout
    assert "python3.12 -m venv" in planned and f'".[{extra}]"' in planned


def test_the_wheel_carries_the_configs_and_trains_outside_the_checkout(shapes, tmp_path):
    source = tmp_path / "source"
    for name in ("ppcore", "configs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    # With no flag, the wheel is built from the source archive, so that is checked too.
    built = run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source])
    assert built.returncode == 0, built.output
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    own_files = {path.relative_to(source) for path in (source / "ppcore").rglob("*.*")}
    assert [path for path in own_files if not (tmp_path / "site" / path).exists()] == []
    assert shipped_configs().keys() <= {path.stem for path in (tmp_path / "site").rglob("*.yml")}
    command = [sys.executable, "-m", "ppcore", "train", "-c", "demo", "--data", shapes]
    trained = run([*command, "-o", "max_iters=1", "fast_kernels=false"], cwd=tmp_path / "site")
    assert trained.returncode == 0, trained.output
    shown = run([sys.executable, "-m", "ppcore", "inspect", "-c", "quick", "--config"], cwd=tmp_path / "site")
    assert f"{tmp_path}/site/ppcore/configs/quick.yml" in shown.stdout
