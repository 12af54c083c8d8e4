"""A model is scored on all that is new to it, and on nothing that it has learnt."""

import pytest

import ppcore
from ppcore.config.registry import registered
from ppcore.data.splits.learnt import remember
from ppcore.experiment.checked_config import register_all
from ppcore.tasks.unseen import load_unseen, require_unseen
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
