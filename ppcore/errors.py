"""Failures that ppcore can explain, as opposed to bugs."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(Exception):
    """A fault in the user's input. Each line names a place, what is wrong, and the fix.

    The command line prints it without a traceback and exits with status 2.
    """


class ConflictError(UserError):
    """Labels have changed since they were read, so that saving would overwrite somebody's work."""


class RunError(Exception):
    """A run ended for a known outside reason, such as a signal or a full disk.

    The command line prints it without a traceback and exits with status 1.
    """


class StoppedError(RunError):
    """A signal stopped the work, which was saved and can be continued."""


_UNUSABLE_PATH = (
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.EEXIST, errno.ENOENT),
    *(errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.ELOOP),
)
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Turn a path that cannot be used, a full disk and a lack of memory into errors that say so."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            what = f"{error.filename}:" if error.filename else "A file"
            raise RunError(
                f"{what} cannot be written ({error.strerror}). Free some space, and try again."
            ) from None
        if error.errno not in _UNUSABLE_PATH or error.filename is None:
            raise
        raise UserError(
            f"{error.filename}: cannot be used ({error.strerror}). Choose another path."
        ) from None
    except MemoryError as error:
        cause = str(error).strip().rpartition("\n")[2] or "none is left"
        raise RunError(f"Out of memory ({cause}). Lower the image size or the batch size.") from None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the nearest known name, or "" when none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.6)
    return f" Did you mean {by_folded[nearest[0]]}?" if nearest else ""


def raise_together(faults: Iterable[str]) -> None:
    """Raise one error that lists every distinct fault, if there are any."""
    distinct = list(dict.fromkeys(faults))
    if distinct:
        raise UserError("\n".join(distinct))


def missing_extra(what: str, extra: str) -> UserError:
    """The error for a feature whose optional dependencies are not installed."""
    return UserError(f'{what} is not installed. In the ppcore folder, run: pip install ".[{extra}]"')


def is_too_many(skipped: int, total: int) -> bool:
    """Whether a run should stop: more than half is skipped, or more than a tenth and more than three."""
    return skipped > total / 2 or skipped > max(total / 10, 3)
