import errno
import os
import pickle
import signal

import numpy as np
import paddle
import pytest

import ppcore
from ppcore import UserError
from ppcore.engine.run_folder import Checkpoint, RunFolder
from ppcore.errors import RunError
from ppcore.weights.files import read_weights
from tests.support import assert_same_tensors, metric_lines, tensors
from tests.sweeps.kill_and_resume import kill_and_resume


def signal_at(step, number=signal.SIGTERM):
    return lambda trainer: trainer.progress.step == step and os.kill(os.getpid(), number)


def crash_at(step):
    return lambda trainer: 1 / (trainer.progress.step - step)


def assert_same_run(first, second):
    assert_same_tensors(first.final, second.final)
    assert_same_tensors(first.best, second.best)
    assert metric_lines(first.folder) == metric_lines(second.folder)
    states = [Checkpoint.read(run.final).state for run in (first, second)]
    for state in states:
        del state["Progress"]["seconds"]
    np.testing.assert_equal(*states)


@pytest.mark.parametrize("method", ["SGD", "Momentum", "Adam", "AdamW", "RMSProp"])
def test_a_run_stopped_in_mid_epoch_resumes_bit_for_bit(fit, method):
    settings = {"OptimizerBuilder.optimizer.type": method, "use_ema": True, "accumulate_steps": 2, "epoch": 6}
    with pytest.raises(RunError, match=r"saved as .*step_7.pdparams. Add -r auto"):
        fit(settings, each_step=signal_at(7, signal.SIGINT))
    assert_same_run(fit(settings, resume="auto"), fit(settings, "unbroken"))


def test_a_detector_resumes_exactly_across_a_thaw_and_with_other_workers(detect):
    settings = {"freeze": "backbone", "unfreeze_epoch": 2}
    with pytest.raises(RunError):
        detect(settings, each_step=signal_at(6))
    with pytest.raises(ZeroDivisionError):
        detect(settings | {"worker_num": 3}, resume="auto", each_step=crash_at(11))
    assert_same_run(detect(settings | {"worker_num": 0}, resume="auto"), detect(settings, "unbroken"))


def test_early_stopping_remembers_its_count(fit):
    settings = {"epoch": 30, "early_stop_patience": 3, "LearningRate.base_lr": 0.0}
    with pytest.raises(RunError):
        fit(settings, each_step=signal_at(15))
    resumed = fit(settings, resume="auto")
    assert_same_run(resumed, fit(settings, "unbroken"))
    assert metric_lines(fit(settings, resume="auto").folder)[-1]["step"] == 24


@pytest.mark.parametrize("spelling", ["1", "1.pdparams", "1.pdopt", "../housing/1"])
def test_a_checkpoint_resumes_elsewhere_however_it_is_spelt(fit, spelling):
    whole = fit()
    assert_same_run(fit({}, "elsewhere", resume=whole.folder / spelling), whole)


def test_going_back_shelves_what_came_later(fit, caplog):
    whole = fit({}, "whole")
    again = fit(resume=fit().folder / "0")
    assert_same_run(again, whole)
    assert_same_tensors(again.folder / "earlier/1/model_final.pdparams", whole.final)
    assert "has been moved" in caplog.text


def test_auto_starts_afresh_and_a_finished_run_stays_finished(fit):
    fit(resume="auto")
    assert_same_run(fit(resume="auto"), fit({}, "other"))


def test_a_raised_epoch_extends_the_run_and_changes_are_listed(fit, caplog):
    fit()
    run = fit({"epoch": 6, "MLP.dropout": 0.0}, resume="auto")
    assert [line["step"] for line in metric_lines(run.folder) if "rmse" in line] == [6, 12, 18, 24, 30, 36]
    assert "The run now ends at step 36, not 24" in caplog.text
    assert "MLP.dropout was 0.1, is now 0.0" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"MLP.hidden": [4]}, "is of another model"),
        ({"OptimizerBuilder.optimizer.type": "Momentum"}, "Momentum"),
        ({"OptimizerBuilder.optimizer.type": "SGD"}, "SGD"),
    ],
)
def test_a_checkpoint_of_another_recipe_is_refused_and_kept(fit, change, message):
    run = fit()
    before = run.final.read_bytes()
    with pytest.raises(UserError, match=message):
        fit(change, resume="auto")
    assert run.final.read_bytes() == before


def flip_a_bit(data):
    return data[:300] + bytes([data[300] ^ 1]) + data[301:]


@pytest.mark.parametrize("suffix", [".pdparams", ".pdopt"])
@pytest.mark.parametrize(
    "damage", [lambda d: d[: len(d) // 2], lambda d: d[:-3], lambda d: b"", flip_a_bit, None]
)
def test_a_damaged_checkpoint_is_named_and_passed_over(fit, tmp_path, caplog, suffix, damage):
    with pytest.raises(ZeroDivisionError):
        fit(each_step=crash_at(20), evaluate=False)
    newest = tmp_path / f"out/housing/2{suffix}"
    newest.write_bytes(damage(newest.read_bytes())) if damage else newest.unlink()
    resumed = fit(resume="auto", evaluate=False)
    assert (f"{newest}: is damaged" in caplog.text) == bool(damage)
    assert_same_run(resumed, fit({}, "unbroken", evaluate=False))


def test_a_full_disk_keeps_the_last_checkpoint(fit, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_disk(trainer):
        if trainer.progress.step == 14:
            monkeypatch.setattr(os, "fsync", no_space)

    with pytest.raises(RunError, match=r"No space left.*-r auto"):
        fit({"keep_checkpoints": 1}, each_step=fill_disk)
    monkeypatch.undo()
    assert RunFolder(tmp_path / "out/housing").newest_checkpoint().description["step"] == 12
    assert not list(tmp_path.rglob("*.partial"))
    assert_same_run(fit(resume="auto"), fit({}, "unbroken"))


def test_saving_goes_by_time_too_and_keeps_the_newest(fit):
    run = fit({"snapshot_minutes": 0, "keep_checkpoints": 2})
    kept = {"step_22", "step_23", "best_model", "model_final"}
    assert [{path.stem for path in run.folder.glob(f"*.{kind}")} for kind in ("pdparams", "pdopt")] == [
        kept
    ] * 2


def test_a_new_run_moves_the_earlier_one_aside_even_if_it_starts_from_it(fit, caplog):
    first = fit()
    before = first.final.read_bytes()
    second = fit({"pretrain_weights": first.final})
    assert (
        (second.folder / "earlier/1/model_final.pdparams").read_bytes() == before != second.final.read_bytes()
    )
    assert "held an earlier run" in caplog.text


def test_two_runs_cannot_share_a_folder(fit):
    with pytest.raises(UserError, match="another run is writing here"):
        fit(each_step=lambda trainer: fit())
    assert fit().final.exists()


def test_runs_killed_at_random_end_like_an_unbroken_one(tmp_path):
    report = kill_and_resume(tmp_path, runs=1, kills_per_run=3)
    assert (report.kills, report.exact_runs) == (3, 1)


def test_paddle_reads_our_weights_and_we_read_its(fit, tmp_path):
    final = fit().final
    theirs = paddle.load(str(final))
    np.testing.assert_equal({name: tensor.numpy() for name, tensor in theirs.items()}, tensors(final))
    for protocol in (2, 4):
        paddle.save(theirs, str(tmp_path / "theirs.pdparams"), protocol=protocol)
        assert_same_tensors(tmp_path / "theirs.pdparams", final)


def test_a_weights_file_copied_alone_still_describes_itself(fit, tmp_path):
    run = fit()
    row = {"a": 1, "b": 450, "c": 0}
    expected = ppcore.load(run.final).predict(row)
    assert ppcore.load(run.final.rename(tmp_path / "mine.pdparams")).predict(row) == expected


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "w.pdparams").write_bytes(pickle.dumps({"weight": MakesAFolder()}))
    with pytest.raises(UserError, match=r"w.pdparams: was refused.*mkdir"):
        read_weights(tmp_path / "w.pdparams")
    assert not (tmp_path / "ran").exists()
