import json

import numpy as np
import paddle
import pytest
from visualdl import LogReader

from ppcore import UserError
from ppcore.engine.optim import L1, L2, SGD, AdamW, Momentum, OptimizerBuilder
from ppcore.engine.run_folder import Checkpoint
from ppcore.kernels.capabilities import accelerators
from ppcore.weights.load import arrays_of
from tests.support import assert_same_tensors, metric_lines, tensors

PLAIN = {"MLP.dropout": 0.0, "OptimizerBuilder.optimizer": {"type": "Momentum"}}


def stepped(builder, gradient):
    """What one step at a rate of 1 does to a layer of twos."""
    layer = paddle.nn.Linear(2, 2, *[paddle.nn.initializer.Constant(2.0)] * 2)
    optimizer = builder.create(layer)
    optimizer.set_lr(1.0)
    (gradient * (layer.weight.sum() + layer.bias.sum())).backward()
    optimizer.step()
    return [layer.weight.numpy().mean() - 2, layer.bias.numpy().mean() - 2]


@pytest.mark.parametrize(
    ("builder", "gradient", "changes"),
    [
        (OptimizerBuilder(SGD(), None), 0.5, [-0.5, -0.5]),
        (OptimizerBuilder(SGD(), L1(0.1)), 0, [-0.1, -0.1]),
        (OptimizerBuilder(Momentum(without_weight_decay_params=["bias"]), L2(0.1)), 0, [-0.2, 0]),
        (OptimizerBuilder(AdamW(weight_decay=0.1, without_weight_decay_params=["bias"])), 0, [-0.2, 0]),
        (OptimizerBuilder(AdamW(weight_decay=0.1, decay_norms_and_biases=False)), 0, [-0.2, 0]),
        (OptimizerBuilder(SGD(), None, clip_grad_by_norm=6**0.5), 50, [-1, -1]),
        (OptimizerBuilder(SGD(), None, clip_grad_by_value=0.25), 50, [-0.25, -0.25]),
        (OptimizerBuilder(SGD(param_groups=[{"params": ["^b"], "learning_rate": 0.1}]), None), 1, [-1, -0.1]),
        (OptimizerBuilder(AdamW(param_groups=[{"params": ["^b"], "weight_decay": 0.0}])), 0, [-0.02, 0]),
        (
            OptimizerBuilder(Momentum(param_groups=[{"params": ["^b"], "weight_decay": 0.1}]), None),
            0,
            [0, -0.2],
        ),
    ],
)
def test_one_step_moves_the_weights_as_worked_out_by_hand(builder, gradient, changes):
    assert stepped(builder, gradient) == pytest.approx(changes, abs=1e-5)


def test_an_exemption_that_matches_nothing_is_a_fault(fit):
    with pytest.raises(UserError, match=r"bais matches no trainable tensor. Did you mean bias\?"):
        fit({"OptimizerBuilder.optimizer.without_weight_decay_params": ["bais"]})


@pytest.mark.parametrize("method", ["SGD", "Momentum", "Adam", "AdamW", "RMSProp"])
def test_each_optimizer_lowers_the_loss(fit, method):
    run = fit(
        {
            "OptimizerBuilder.optimizer.type": method,
            "epoch": 20,
            "log_iter": 30,
            "MLP.dropout": 0.0,
            "LearningRate.base_lr": 0.02,
        },
        evaluate=False,
    )
    losses = [line["loss"] for line in metric_lines(run.folder)]
    assert losses[-1] < 0.8 * losses[1]


def test_accumulating_two_batches_equals_one_of_twice_the_size(fit):
    whole = tensors(fit(PLAIN | {"TrainReader.batch_size": 16}, "whole").final)
    halves = tensors(fit(PLAIN | {"accumulate_steps": 2}, "halves").final)
    for name in whole:
        np.testing.assert_allclose(halves[name], whole[name], atol=1e-6)


def test_the_seed_decides_the_run(fit):
    first, again, other = fit({}, "a"), fit({}, "b"), fit({"seed": 1}, "c")
    assert_same_tensors(first.final, again.final)
    assert first.metrics != other.metrics


@pytest.mark.parametrize("ramp", ["threshold", "exponential", "normal"])
def test_the_saved_weights_are_the_moving_average(fit, ramp):
    seen = []
    run = fit(
        {"use_ema": True, "ema_decay": 0.7, "ema_decay_type": ramp, "ema_black_list": ["output.bias"]},
        each_step=lambda trainer: seen.append(arrays_of(trainer.objective.model)),
    )
    total = weight = 0.0
    for t, weights in enumerate(seen):
        ramps = {
            "threshold": min(0.7, (1 + t) / (10 + t)),
            "exponential": 0.7 * (1 - np.exp(-(t + 1) / 2000)),
        }
        decay = ramps.get(ramp, 0.7)
        total, weight = decay * total + (1 - decay) * weights["output.weight"], decay * weight + 1 - decay
    np.testing.assert_allclose(tensors(run.final)["output.weight"], total / weight, atol=1e-6)
    np.testing.assert_array_equal(tensors(run.final)["output.bias"], seen[-1]["output.bias"])


def test_evaluating_does_not_change_what_is_learned(detect):
    assert_same_tensors(detect({}, "with").final, detect({}, "without", evaluate=False).final)


def test_a_run_leaves_its_files(fit):
    run = fit({"max_iters": 14, "use_vdl": True})
    lines = [json.loads(line) for line in (run.folder / "metrics.jsonl").read_text().splitlines()]
    assert [(line["step"], line["epoch"]) for line in lines if "loss" in line] == [
        (1, 0),
        (4, 0),
        (8, 1),
        (12, 1),
        (14, 2),
    ]
    assert [line["step"] for line in lines if "rmse" in line] == [6, 12, 14]
    assert sorted(times := [line["time"] for line in lines]) == times
    assert {path.stem for path in run.folder.glob("*.pdparams")} == {"0", "1", "best_model", "model_final"}
    assert json.loads((run.folder / "metrics.json").read_text())["rmse"] == min(
        line["rmse"] for line in lines if "rmse" in line
    )

    drawn = LogReader(file_path=str(next((run.folder / "vdl").iterdir()))).get_data("scalar", "loss")
    assert [point.value for point in drawn] == pytest.approx([ln["loss"] for ln in lines if "loss" in ln])


def test_the_best_model_has_the_lowest_error_and_a_stale_run_stops(fit):
    def spoil(trainer):
        if trainer.progress.step > 12:
            bias = trainer.objective.model.output.bias
            bias.set_value(bias + 1)

    run = fit({"epoch": 50, "early_stop_patience": 2}, each_step=spoil)
    errors = {line["step"]: line["rmse"] for line in metric_lines(run.folder) if "rmse" in line}
    best = Checkpoint.read(run.best).description["step"]
    assert best == min(errors, key=errors.get)
    assert Checkpoint.read(run.final).description["step"] == best + 12 == max(errors)


def test_a_loss_that_is_not_finite_is_named_and_nothing_more_is_saved(detect, tmp_path):
    def spoil(trainer):
        if trainer.progress.step == 5:
            trainer.objective.model.head.scores.bias.set_value(np.full(3, np.nan, np.float32))

    with pytest.raises(UserError, match=r"not finite at step 6 \(loss_cls is nan"):
        detect({"log_iter": 100}, each_step=spoil, evaluate=False)
    (saved,) = (tmp_path / "out").glob("*/*.pdparams")
    assert saved.name == "0.pdparams"
    assert all(np.isfinite(array).all() for array in tensors(saved).values())


@pytest.mark.skipif(bool(accelerators()), reason="this is about machines without a GPU")
def test_without_a_gpu_use_gpu_and_amp_warn_but_device_insists(fit, caplog):
    assert_same_tensors(fit({"use_gpu": True, "amp": True}, "a").final, fit({}, "b").final)
    assert "NO GPU FOUND" in caplog.text
    assert "amp needs half precision, which cpu lacks" in caplog.text
    with pytest.raises(UserError, match="device is gpu, but Paddle has only cpu"):
        fit({"device": "gpu"})
