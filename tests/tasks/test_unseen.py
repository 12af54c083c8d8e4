"""A model is scored on all that is new to it, and on nothing that it has learnt."""

import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore.config.registry import registered
from ppcore.data.splits.learnt import remember
from ppcore.data.splits.looks import looks_learnt, remember_looks
from ppcore.experiment.checked_config import register_all
from ppcore.tasks.unseen import learnt_facts, load_unseen, require_unseen
from tests.support.datasets import picture, write_files


def photos(numbers, name):
    files = {f"{name}{n}x.png": picture(n) for n in numbers}
    return files | {f"{name}{n}x.txt": "0 0.5 0.5 0.4 0.4" for n in numbers} | {"classes.txt": "a"}, ""


def classes(numbers, name):
    return {f"{'ab'[n % 2]}/{name}{n}x.png": picture(n) for n in numbers}, ""


def lines(numbers, name):
    files = {f"{name}{n}.png": picture(n) for n in numbers}
    return files | {"list.txt": "".join(f"{name}{n}.png\tab\n" for n in numbers)}, ""


def texts(numbers, name):
    return {"a.csv": "text\n" + "".join(f"film {n}\n" for n in numbers)}, "a.csv"


def rows(numbers, name):
    return {"a.csv": "x,y\n" + "".join(f"{n},{n % 3}\n" for n in numbers)}, "a.csv"


@pytest.mark.parametrize(
    ("kind", "files", "facts"),
    [
        ("DetectionTask", photos, {"class_names": ["a"]}),
        ("ImageClassificationTask", classes, {"class_names": ["a", "b"]}),
        ("LineRecognitionTask", lines, {"class_names": ["a", "b"]}),
        ("MaskedLanguageTask", texts, {}),
        ("RegressionTask", rows, None),
    ],
)
def test_examples_are_known_by_their_content(tmp_path, kind, files, facts):
    register_all()
    task = registered[kind]()

    def source(key, numbers, name):
        written, file = files(numbers, name)
        settings = task.data_settings([write_files(tmp_path / name, written) / file])[key]
        return registered[settings.pop("name")](
            **{k: v if k != "label_file_list" else str(v) for k, v in settings.items()}
        )

    def scored(numbers, name):
        return load_unseen(task, source("EvalDataset", numbers, name), facts)

    train = task.load(source("TrainDataset", range(20), "own"), None)
    facts = task.learn_facts(train, {}) if facts is None else facts
    facts = facts | remember(task.contents(train, facts))
    held_out = 20 - len(train)
    assert 0 < len(scored(range(20), "own")) == len(scored(range(19, -1, -1), "renamed")) == held_out
    assert len(scored(range(100, 120), "other")) == 20
    grown = scored(range(23), "grown")
    assert len(grown) == held_out + 3
    assert not {*map(repr, task.contents(grown, facts))} & {*map(repr, task.contents(train, facts))}

    facts = facts | remember(task.contents(grown, facts), facts)
    with pytest.raises(ppcore.UserError, match="trained on every example"):
        require_unseen(task, source("EvalDataset", range(20), "own"), scored(range(20), "own"), facts)


def test_a_fine_tuned_model_still_knows_what_it_first_learnt(tmp_path, capsys):
    def table(name, numbers):
        return write_files(tmp_path / name, rows(numbers, name)[0]) / "a.csv"

    settings = {"max_iters": 1, "save_dir": tmp_path}
    first = ppcore.train("housing", table("a", range(20)), settings, name="first")
    second = ppcore.train("housing", table("b", range(20, 30)), settings | {"pretrain_weights": first.best})
    ppcore.evaluate(second.best, table("c", range(33)))
    assert "the 9 of 33 examples that are new to the model, and leaving out 24" in capsys.readouterr().err


def as_copies(folder):
    """Each picture a little smaller, and as a JPEG under its own name."""
    for path in folder.rglob("*.png"):
        with Image.open(path) as image:
            image.resize((72, 48)).save(path, "JPEG", quality=80)


@pytest.mark.parametrize(
    ("kind", "files"),
    [("DetectionTask", photos), ("ImageClassificationTask", classes), ("LineRecognitionTask", lines)],
)
def test_a_resized_and_reencoded_copy_is_not_new(tmp_path, kind, files):
    register_all()
    task, facts = registered[kind](), {"class_names": ["a", "b"]}

    def source(key, folder):
        settings = task.data_settings([folder])[key]
        name = settings.pop("name")
        return registered[name](**{k: str(v) if k == "label_file_list" else v for k, v in settings.items()})

    train = task.load(source("TrainDataset", write_files(tmp_path / "a", files(range(20), "a")[0])), None)
    facts |= learnt_facts(task, train, facts, {})
    as_copies(copies := write_files(tmp_path / "b", files(range(23), "b")[0]))
    assert len(load_unseen(task, source("EvalDataset", copies), facts)) == 23 - len(train)


def test_a_fixed_cameras_new_photos_are_not_taken_for_copies():
    rng, scene = np.random.default_rng(0), np.asarray(picture(0).convert("L").resize((16, 16))) // 2
    views = [(scene + rng.integers(0, 3, scene.shape, np.uint8)).tobytes() for _ in range(20)]
    assert looks_learnt(views[:1], remember_looks(views[1:2])).all()
    assert not looks_learnt(views[:10], remember_looks(views[10:])).any()
    assert not looks_learnt(views[:10], remember_looks(views[10:12])).any()


def test_a_run_with_nothing_new_to_score_gives_no_score(tmp_path):
    table = write_files(tmp_path, rows(range(20), "")[0]) / "a.csv"
    settings = {"max_iters": 1, "save_dir": tmp_path, "TrainDataset.split": "all"}
    run = ppcore.train("housing", table, settings, evaluate=True)
    assert run.metrics == {} and run.best == run.final and not (run.folder / "metrics.json").exists()


def test_a_validation_file_that_repeats_training_is_no_split(tmp_path):
    register_all()
    text = texts(range(20), "")[0]["a.csv"]
    folder = write_files(tmp_path, {"train.csv": text, "dev.csv": text})
    assert registered["MaskedLanguageTask"].data_settings([folder])["TrainDataset"]["split"] == "train"


def test_runs_are_compared_on_the_same_rows(tmp_path):
    def table(name, numbers):
        return write_files(tmp_path / name, rows(numbers, name)[0]) / "a.csv"

    settings = {"max_iters": 1, "save_dir": tmp_path, "TrainDataset.split": "all"}
    runs = [
        ppcore.train("housing", table(name, numbers), settings, name=f"{name}_run", evaluate=False)
        for name, numbers in (("a", range(10)), ("b", range(5, 20)))
    ]
    comparison = ppcore.compare(*(run.folder for run in runs), data=table("c", range(30)))
    wanted = [ppcore.evaluate(run.final, table("d", range(20, 30))).metrics["rmse"] for run in runs]
    assert comparison.scores["rmse"] == pytest.approx(wanted) and comparison.notes == []


def test_a_class_that_a_joined_set_never_labelled_has_no_false_alarms_there(tmp_path):
    register_all()
    task, row = registered["DetectionTask"](), "0 0.5 0.5 0.5 0.5"
    folders = [
        str(write_files(tmp_path / name, {f"{name}.png": None, f"{name}.txt": row, "classes.txt": name}))
        for name in "ab"
    ]
    dataset = task.load(registered["LabelledFolder"](folders, "all"), {"class_names": ["a", "b"]})
    boxes = np.repeat(dataset.images[0].boxes, 2, axis=0)
    both = ppcore.Detections(boxes, np.full(2, 0.9), np.arange(2), ("a", "b"))
    metrics = task.evaluator(dataset, {}).score([both, both]).metrics
    assert metrics["precision"] == metrics["recall"] == 1
