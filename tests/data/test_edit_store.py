import itertools
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import ppcore
from ppcore.data.edits.store import STORE, EditStore
from tests.support.datasets import BOX, write_set

# Saves ever more, and prints each number once it is saved.
WRITER = """
import itertools, resource, signal, sys
from pathlib import Path
from ppcore.data.edits.store import EditStore
from ppcore.errors import RunError

folder, room = Path(sys.argv[1]), int(sys.argv[2])
store = EditStore(folder, "objects")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
for number in itertools.count():
    try:
        with store.writing() as add:
            for name in "ab":
                add(folder / name, objects=[{"label": str(number)}] * 300, base=[], size=[1, 1])
    except RunError as error:
        sys.exit(str(error))
    print(number, flush=True)
"""


def saved_numbers(folder):
    store = EditStore(folder, "objects")
    first, second = (
        [int(e.objects[0]["label"]) for e in store.history(folder / name)][::-1] for name in "ab"
    )
    assert first == second == list(range(len(first)))
    return first


def test_a_killed_writer_loses_nothing_that_it_had_saved(tmp_path):
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, "-1"], stdout=subprocess.PIPE) as writer:
        told = list(itertools.islice(writer.stdout, 20))
        writer.kill()
        told += writer.stdout
    assert len(saved_numbers(tmp_path)) - len(told) in (0, 1) and len(told) >= 20


@pytest.mark.parametrize("room", [100, 100_000])
def test_a_full_disk_is_told_and_loses_nothing(tmp_path, room):
    ran = subprocess.run([sys.executable, "-c", WRITER, tmp_path, str(room)], capture_output=True, text=True)
    assert "edits.sqlite: cannot be used" in ran.stderr and "Free some space" in ran.stderr
    assert saved_numbers(tmp_path) == list(map(int, ran.stdout.split()))
    assert bool(ran.stdout) == (room > 100)
    with EditStore(tmp_path, "objects").writing() as add:
        add(add="cat")
    assert list(EditStore(tmp_path, "objects").changes.values()) == [{"add": "cat"}]


def test_a_damaged_or_later_store_stops_the_set_from_being_read_without_it(tmp_path):
    ppcore.edit(write_set(tmp_path, "voc", {"a.png": [BOX], "b.png": [BOX]})).save("a.png", [])
    with closing(sqlite3.connect(tmp_path / STORE)) as database:
        database.execute("PRAGMA user_version = 2")
    assert "a later ppcore wrote" in str(result := ppcore.check(tmp_path)) and not result.usable
    (tmp_path / STORE).write_bytes(b"words" * 100)
    assert "edits.sqlite: is damaged" in str(result := ppcore.check(tmp_path)) and not result.usable
