import random
import threading
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from ppcore.data.augment.collage import Collage
from ppcore.data.augment.colour import RandomDistort
from ppcore.data.augment.geometry import BatchRandomResize, RandomCrop, RandomExpand, RandomFlip
from ppcore.data.augment.mixing import Mixup, PadBox
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.loader import Loader
from ppcore.data.reader import EvalReader, TrainReader
from ppcore.errors import UserError
from ppcore.media.image import write_image
from ppcore.processors import transforms
from ppcore.processors.collate import PackedImages
from ppcore.processors.transforms import Decode, NormalizeImage, Permute
from ppcore.structures import Detections


class Photos:
    def __init__(self, folder, count=10):
        self.paths = [folder / f"{index}.png" for index in range(count)]
        for index, path in enumerate(self.paths):
            write_image(path, np.random.default_rng(index).integers(0, 256, (30 + index, 40, 3), np.uint8))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        count = index % 3
        return {
            "im_file": self.paths[index],
            "index": np.int64(index),
            "gt_bbox": np.tile(np.float32([5, 5, 25, 25]), (count, 1)),
            "gt_class": np.arange(count),
            "gt_score": np.ones(count, np.float32),
        }


class Scribble:
    """A user's transform: it works in place and draws on the global generators."""

    def __call__(self, sample):
        sample["image"][np.random.randint(4)] //= random.randint(2, 5)
        sample["gt_bbox"] *= 0.99
        return sample


@pytest.fixture
def photos(tmp_path):
    return Photos(tmp_path)


def reader(batch_size=4, **settings):
    return TrainReader(
        [
            Decode(),
            Scribble(),
            Mixup(),
            RandomDistort(),
            RandomExpand(),
            RandomCrop(),
            Scribble(),
            RandomFlip(),
        ],
        [BatchRandomResize([16, 24], False, random_interp=True), PadBox(), NormalizeImage(), Permute()],
        batch_size,
        **{"mixup_epoch": 0} | settings,
    )


def take(dataset, reader, count, epoch=0, start=0, seed=1, **settings):
    loader = Loader(dataset, reader, seed=seed, epochs=9, **settings)
    batches = list(islice(loader.batches(epoch, start), count))
    loader.close()
    return [{key: np.asarray(value) for key, value in batch.items()} for batch in batches]


def rows(count):
    return [{"x": np.int64(index)} for index in range(count)]


def test_neither_workers_nor_the_cache_nor_a_resume_change_a_batch(photos):
    plain = take(photos, reader(cache_mb=0), 8)

    np.testing.assert_equal(take(photos, reader(), 8, workers=3), plain)
    np.testing.assert_equal(take(photos, reader(), 5, epoch=1, start=1, workers=1), plain[3:])
    np.testing.assert_equal(take(photos, reader(), 8, workers=2, in_processes=True), plain)
    assert [batch["epoch"] for batch in plain] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert plain[0]["index"].tolist() != plain[2]["index"].tolist()
    assert take(photos, reader(), 1, seed=2)[0]["index"].tolist() != plain[0]["index"].tolist()


def test_two_ranks_see_what_one_sees_with_twice_the_batch(photos):
    whole = take(photos, reader(4, drop_last=False), 4)
    halves = [take(photos, reader(2, drop_last=False), 4, rank=rank, world_size=2) for rank in (0, 1)]
    for batch, *parts in zip(whole, *halves, strict=True):
        np.testing.assert_array_equal(np.concatenate([part["image"] for part in parts]), batch["image"])


@pytest.mark.parametrize(
    ("count", "drop_last", "sizes"), [(10, True, [4, 4]), (10, False, [4, 4, 2]), (3, True, [3])]
)
def test_an_epoch_holds_each_sample_once(count, drop_last, sizes):
    table = TrainReader(batch_size=4, drop_last=drop_last)
    assert len(Loader(rows(count), table, seed=0, epochs=1)) == len(sizes)
    batches = take(rows(count), table, len(sizes))
    assert [len(batch["x"]) for batch in batches] == sizes
    assert len({x for batch in batches for x in batch["x"]}) == sum(sizes)


def test_every_rank_gets_a_sample_of_a_tiny_set():
    assert take(rows(1), TrainReader(batch_size=4), 1, rank=2, world_size=3)[0]["x"].tolist() == [0]


def test_images_travel_as_bytes_and_boxes_are_padded(photos):
    batch = next(Loader(photos, reader(10, mixup_epoch=-1, shuffle=False), seed=0, epochs=1).batches())

    assert isinstance(batch["image"], PackedImages)
    assert batch["gt_score"].sum(axis=1).tolist() == [index % 3 for index in range(10)]
    assert (batch["gt_bbox"].dtype, batch["gt_class"].dtype) == (np.float32, np.int64)


@pytest.mark.parametrize(("share", "first_own_epoch"), [(0, 9), (0.25, 7), (1, 0)])
def test_the_last_epochs_show_no_model_labelled_image(tmp_path, share, first_own_epoch):
    images, found = [], Detections(np.float32([[5, 5, 25, 25]]), np.ones(1), np.zeros(1, int))
    for index in range(8):
        write_image(path := tmp_path / f"{index}.png", np.full((40, 40, 3), 255 * (index > 1), np.uint8))
        image = LabelledImage.from_prediction(path, index, (40, 40), found)
        images.append(replace(image, is_model_labelled=index > 1))
    collages = TrainReader([Decode(), Collage(32, prob=1)], [PadBox()], 8, own_labels_last=share)
    batches = take(LabelledImages(images, ("a",), (0,)), collages, 9)
    assert [batch["image"].max() < 255 for batch in batches] == [n >= first_own_epoch for n in range(9)]


def test_mixup_stops_at_its_epoch(photos):
    batches = take(photos, reader(10, mixup_epoch=2), 4)
    assert [bool((batch["gt_score"] % 1).any()) for batch in batches] == [True, True, False, False]


def test_short_epochs_keep_their_workers_and_decode_each_file_once(photos, monkeypatch):
    reads, read_image = [], transforms.read_image

    def counted(path, **options):
        reads.append((path, threading.current_thread()))
        return read_image(path, **options)

    monkeypatch.setattr(transforms, "read_image", counted)
    take(photos, reader(2), 20, workers=1)
    assert sorted(path for path, _ in reads) == sorted(photos.paths)

    reads.clear()
    take(photos, reader(2, cache_mb=0, mixup_epoch=-1), 20, workers=1)
    [worker] = {thread for _, thread in reads}
    assert len(reads) >= 40
    assert worker is not threading.main_thread()
    assert not worker.is_alive()


def test_the_next_epoch_is_prepared_before_this_one_ends():
    seen = threading.Semaphore(0)

    def note(sample):
        seen.release()
        return sample

    loader = Loader(rows(1), TrainReader([note]), seed=0, epochs=9, workers=1)
    batches = loader.batches()
    assert next(batches)["epoch"] == 0
    assert all(seen.acquire(timeout=30) for _ in range(3))
    loader.close()


@pytest.mark.parametrize("workers", [{}, {"workers": 2}, {"workers": 2, "in_processes": True}])
def test_errors_arrive_with_the_name_of_the_file(photos, workers):
    def fail(sample):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError, match=r"0\.png"):
        take(photos, TrainReader([Decode(), fail], shuffle=False), 1, **workers)
    with pytest.raises(UserError, match="must return its sample"):
        take(photos, TrainReader([Decode(), lambda sample: None]), 1, **workers)
    photos.paths[7].write_bytes(b"not an image")
    with pytest.raises(UserError, match=r"7\.png"):
        take(photos, reader(10), 1, **workers)


def test_readers_refuse_or_report_what_would_not_run(caplog):
    with pytest.raises(ValueError, match="only in TrainReader"):
        EvalReader([Decode(), RandomFlip()])
    with pytest.raises(ValueError, match="Move it to batch_transforms"):
        TrainReader([BatchRandomResize(32, False)])
    TrainReader([Decode(), Mixup()])
    assert "Mixup is off" in caplog.text
