"""What only worker processes can get wrong."""

import os
import signal
import subprocess
import sys
from itertools import islice

import numpy as np
import psutil
import pytest

from ppcore.data import workers
from ppcore.data.loader import Loader
from ppcore.data.reader import TrainReader
from ppcore.engine import device
from ppcore.errors import RunError

ROWS = [{"x": np.full(1000, index)} for index in range(4)]


def loader(*transforms):
    reader = TrainReader(transforms, shuffle=False)
    return Loader(ROWS, reader, seed=0, epochs=9, workers=2, in_processes=True)


def stamp(sample):
    return sample | {"pid": np.int64(os.getpid())}


@pytest.mark.parametrize("slot_bytes", [2**20, 4096])
def test_batches_come_whole_from_other_processes_whether_or_not_they_fit_a_slot(monkeypatch, slot_bytes):
    monkeypatch.setattr(workers, "_SLOT_BYTES", slot_bytes)
    source = loader(stamp)
    batches = list(islice(source.batches(), 12))
    source.close()

    assert [np.unique(batch["x"]).tolist() for batch in batches] == [[0], [1], [2], [3]] * 3
    pids = {batch["pid"].item() for batch in batches}
    assert not any(map(psutil.pid_exists, pids))
    assert source.transform_seconds["function"] > 0


def test_a_killed_worker_is_explained():
    source = loader(lambda sample: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(RunError, match="worker_num"):
        next(source.batches())
    source.close()


def test_workers_end_with_a_trainer_that_is_killed():
    script = (
        "import time; from ppcore.data.loader import Loader; from ppcore.data.reader import TrainReader\n"
        "batches = Loader([{}], TrainReader(), seed=0, epochs=9, workers=2, in_processes=True).batches()\n"
        "print(next(batches), flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as trainer:
        trainer.stdout.readline()
        assert len(psutil.Process(trainer.pid).children()) == 2
        trainer.kill()
        trainer.communicate(timeout=30)  # the pipe closes only once the workers have gone too


@pytest.mark.parametrize(
    ("gpu", "cores", "ranks", "chosen"),
    [(False, 16, 1, (1, False)), (True, 2, 1, (1, True)), (True, 16, 4, (3, True)), (True, 64, 1, (8, True))],
)
def test_workers_are_chosen_from_the_machine(monkeypatch, gpu, cores, ranks, chosen):
    monkeypatch.setattr(device, "on_accelerator", lambda: gpu)
    monkeypatch.setattr(device, "usable_cores", lambda: cores)
    monkeypatch.setattr(device, "_ranks_on_this_machine", lambda: ranks)
    assert device.choose_workers("auto", "auto") == chosen
    assert device.choose_workers(5, "thread") == (5, False)
