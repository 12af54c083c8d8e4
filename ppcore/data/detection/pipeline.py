"""The steps that every source takes from files to a checked set."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ppcore.data.checking.cache import CheckCache
from ppcore.data.checking.checked import NO_LABELS, CheckedSet, NoLabelsError
from ppcore.data.checking.probe import ImageProbe, probe_images
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.checking.stray_images import note_unread_images, note_unused_images
from ppcore.data.detection.read.annotations import RawAnnotations
from ppcore.data.detection.verify.boxes import verify
from ppcore.data.files.disk import Disk
from ppcore.data.splits.holdout import SplitBy
from ppcore.data.splits.images import compare_splits, with_validation
from ppcore.errors import UserError


def check(
    root: Path,
    read: Callable[[Disk], RawAnnotations],
    key: object,
    *,
    is_whole: bool,
    needs_images: bool = True,
    encoding: str | None = None,
    split_by: SplitBy = "auto",
) -> CheckedSet:
    """Read and check a set, or recall the result that `root` and `key` name.

    Faults in the data come back as problems, never as exceptions. A set that `is_whole` has all
    its splits here, so it gets a validation split if it lacks one, and is searched for unused images.
    """
    cache = CheckCache(str(root), key, is_whole, needs_images, encoding, split_by)
    if recalled := cache.result():
        return recalled
    problems = Problems()
    disk = Disk(root, problems, encoding)
    try:
        raw = read(disk)
    except UserError as error:
        problems.add(Cause.UNUSABLE, str(error))
        if is_whole:
            with suppress(UserError):  # they may be why nothing was found
                note_unread_images(disk)
        return CheckedSet(root, NO_LABELS if isinstance(error, NoLabelsError) else "unknown", {}, problems)
    if disk.is_gbk:
        raw.reread_names_as_chinese()
    named = {entry.image for entries in raw.splits.values() for entry in entries if entry.image}
    outcomes = probe_images(sorted(named, key=str), disk, cache.probes())
    probes = {path: probe for path, probe in outcomes.items() if isinstance(probe, ImageProbe)}
    splits = verify(raw, outcomes, problems, needs_images)
    # One split alone may well have no boxes: a test set to predict on.
    main = next(iter(splits.values()), None)
    if not problems.has_errors and not (main and (main.totals()["boxes"] or not is_whole)):
        where = f" in {next(iter(splits))}" if len(splits) > 1 else ""
        has_crowds = main and main.totals()["crowds"]
        fix = "All its objects are marked iscrowd or ignore: clear that." if has_crowds else "Add the labels."
        problems.add(Cause.UNUSABLE, f"{root}: no image{where} has a box, read as {raw.format}. {fix}")
    if is_whole:
        note_unused_images(named, disk)
        note_unread_images(disk)
    if is_whole and not problems.has_errors:
        splits = with_validation(root, splits, probes, problems, split_by)
        compare_splits(splits, probes, problems)
    checked = CheckedSet(root, raw.format, splits, problems, lambda: probes)
    cache.store(checked, disk.stamps, probes)
    return checked
