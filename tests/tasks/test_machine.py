"""Recipes, fitted to the batch, the ranks and the device."""

from dataclasses import replace

import pytest

from dataset.shapes.generate import generate
from ppcore.engine.distributed import Ranks
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.resolving import resolve_for_training
from ppcore.kernels.capabilities import Device
from ppcore.workflows.train.assembly import run_length


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """A run's experiment, its updates and its rate."""
    photos = generate(tmp_path_factory.mktemp("photos"), train=100, valid=4, size=64)

    def plan(overrides=None, ranks=1, config="quick"):
        checked = CheckedConfig.of(compose_config(config, data=photos, overrides=overrides))
        experiment, examples = resolve_for_training(checked, {}, ranks=replace(Ranks(), size=ranks))
        schedule = experiment.parts["LearningRate"]
        schedule.scale_to(
            experiment.parts["TrainReader"].batch_size * ranks * experiment.settings.accumulate_steps
        )
        return experiment, run_length(experiment, examples).steps, schedule.base_lr

    return plan


@pytest.mark.parametrize(
    ("overrides", "ranks", "gain"),
    [
        ({}, 2, 2**0.5),
        ({"TrainReader.batch_size": 32}, 1, 2),
        ({"accumulate_steps": 2}, 2, 2),
        ({"TrainReader.batch_size": 64}, 4, 2),  # more than there are photos
    ],
)
def test_a_larger_batch_keeps_the_updates_and_raises_the_rate(plan, overrides, ranks, gain):
    (_, usual_updates, usual_rate), (_, updates, rate) = plan(), plan(overrides, ranks)
    assert updates == pytest.approx(usual_updates, rel=0.02)
    assert rate == pytest.approx(usual_rate * gain, rel=0.01)


def test_a_rate_with_a_reference_batch_is_scaled_only_once(plan):
    one, two = (plan(ranks=ranks, config="picodet_s_finetune")[2] for ranks in (1, 2))
    assert two == pytest.approx(2 * one)


def test_a_smaller_batch_keeps_the_epochs_and_the_rate(plan):
    (usual, _, usual_rate), (small, _, rate) = plan(), plan({"TrainReader.batch_size": 4})
    assert (small.settings.epoch, rate) == (usual.settings.epoch, usual_rate)


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(Device, "current", lambda: Device("npu", 0))
    monkeypatch.setattr(Device, "has_half_precision", True)


def test_an_accelerator_gets_mixed_precision_also_in_a_timed_run(plan, card):
    experiment, _, _ = plan({"minutes": 1})
    assert experiment.settings.amp and experiment.config["Detector"]["frozen_stride"] == 0
    assert experiment.settings.epoch == "auto"


def test_the_users_own_values_win(plan, card):
    own = {"epoch": 7, "amp": False, "Detector.frozen_stride": 8, "LearningRate.base_lr": 0.003}
    experiment, _, rate = plan(own, ranks=2)
    assert (experiment.settings.epoch, experiment.settings.amp, rate) == (7, False, 0.003)
    assert experiment.config["Detector"]["frozen_stride"] == 8
