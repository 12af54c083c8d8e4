"""From a checked config to a frozen experiment."""

from dataclasses import FrozenInstanceError, dataclass

import pytest
from paddle import nn

import ppcore
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.resolving import resolve, resolve_for_training
from ppcore.workflows.train.run import train
from tests.support import TINY_DETECTOR, write_table


@ppcore.register
@dataclass(frozen=True)
class CountsClasses:
    __shared__ = ("num_classes",)

    num_classes: int = 80

    def __call__(self, sample):
        return sample


@ppcore.register
class BareLayer(nn.Layer):
    task = "DetectionTask"


def test_quick_is_checked_as_written_and_with_its_recipes_choices_and_no_more(shapes, monkeypatch):
    checks, check = [], CheckedConfig.of
    monkeypatch.setattr(CheckedConfig, "of", lambda config: checks.append(config) or check(config))
    experiment, _ = resolve_for_training(CheckedConfig.of(compose_config("quick", data=shapes)), {})
    assert ["recipe" in config for config in checks] == [True, False]
    assert experiment.plans == check(experiment.config).plans
    assert experiment.config["num_classes"] == 3


def test_the_facts_reach_every_part_that_shares_their_setting():
    steps = {"EvalReader.sample_transforms": [{"Decode": {}}, {"CountsClasses": {}}]}
    checked = CheckedConfig.of(compose_config(TINY_DETECTOR, overrides=steps).without("num_classes"))
    experiment = resolve(checked, {"class_names": ["a", "b"]})
    assert [each.parts["EvalReader"].sample_transforms[1].num_classes for each in (checked, experiment)] == [
        80,
        2,
    ]


def test_an_experiment_cannot_be_changed():
    experiment = resolve(
        CheckedConfig.of(compose_config(TINY_DETECTOR, overrides={"class_names": list("abc")}))
    )
    with pytest.raises(FrozenInstanceError):
        experiment.facts = {}
    for mapping in (experiment.facts, experiment.plans, experiment.parts):
        with pytest.raises(TypeError):
            mapping["task"] = None


def test_a_run_leaves_its_config_as_it_was(tmp_path):
    rates = {"LearningRate.base_lr": 0.01, "LearningRate.reference_batch_size": 1000}
    settings = {"max_iters": 1, "save_dir": tmp_path, **rates}
    checked = CheckedConfig.of(
        compose_config("housing", data=write_table(tmp_path / "a.csv"), overrides=settings)
    )
    train(checked, evaluate=False)
    assert checked.parts["LearningRate"].base_lr == 0.01


def test_a_recipe_is_refused_by_a_task_that_has_none():
    with pytest.raises(ppcore.UserError, match="QuickRecipe is not a recipe for RegressionTask"):
        CheckedConfig.of(compose_config("housing", overrides={"recipe": "QuickRecipe"}))


def test_an_architecture_is_told_which_class_to_derive_from():
    with pytest.raises(ppcore.UserError, match=r"BareLayer is not an architecture.*modeling\.model\.Model"):
        CheckedConfig.of(compose_config(TINY_DETECTOR, overrides={"architecture": "BareLayer"}))
