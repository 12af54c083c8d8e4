"""Turning a path, a URL or `hf://owner/name@revision` into a local file."""

import hashlib
import http.client
import logging
import os
import queue
import re
import ssl
import sys
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from ppcore.errors import UserError, did_you_mean
from ppcore.files import cache_dir
from ppcore.weights.files import read_weights

log = logging.getLogger(__name__)

HUB_PREFIX = "hf://"
HUB_FILES = ("model.safetensors", "pytorch_model.bin")
TIMEOUT_SECONDS = 30
HUB_SECONDS = 12  # for its first answer
PAUSE_SECONDS = 12  # in a download from it, which as a whole may take any time
RETRY_SECONDS = (0.5, 2, 5)

_BUSY = (408, 429, 500, 502, 503, 504)
_BROKEN_OFF = (ConnectionError, TimeoutError, ssl.SSLEOFError, http.client.IncompleteRead)
_OTHER_WAYS = "If it is out of reach or stalls, name a mirror in HF_ENDPOINT and set HF_HUB_DISABLE_XET=1."
_TEXT_SUFFIXES = (".json", ".txt")


class DownloadError(UserError):
    """A file could not be fetched. The caller knows how to go on without it."""


class AbsentError(DownloadError):
    """The server answered that it has no such file."""


def fetch(location: str | Path) -> Path:
    """The local file for a weights setting, downloaded first if it is remote and not cached."""
    location = str(location)
    if location.startswith(HUB_PREFIX):
        return _from_hub(location)
    if location.startswith("ppdet://"):
        location = location.replace("ppdet://", "https://paddledet.bj.bcebos.com/", 1)
    if location.startswith(("https://", "http://")):
        folder = hashlib.sha256(location.encode()).hexdigest()[:16]
        target = cache_dir() / "weights" / folder / (PurePosixPath(urlsplit(location).path).name or "weights")
        return target if target.is_file() else download(location, target)
    return _local(Path(location).expanduser())


def download(url: str, target: Path, md5: str | None = None) -> Path:
    """Fetch a URL with a progress bar and a few tries. `target` appears only if it surely arrived whole."""
    log.info("Downloading %s", url.partition("?")[0].rpartition("/")[2])
    pauses = list(RETRY_SECONDS)
    while True:
        try:
            return _download_once(url, target, md5)
        except (OSError, ValueError) as error:
            cause = _first_cause(error)
            status = getattr(getattr(error, "response", None), "status_code", None)
            if not (pauses and (status in _BUSY or isinstance(cause, _BROKEN_OFF))):
                kind = AbsentError if status in (403, 404) else DownloadError  # S3 says 403 for both
                raise kind(f"{url}: the download failed ({str(cause).partition(' for url')[0]}).") from None
            log.info("%s: %s. Trying again.", url, cause)
            time.sleep(pauses.pop(0))


def _download_once(url: str, target: Path, md5: str | None) -> Path:
    import pooch

    pooch.get_logger().disabled = True  # it advises on its own arguments
    replies: list[Any] = []
    hooks = {"response": lambda reply, **_: replies.append(reply)}
    get = pooch.HTTPDownloader(sys.stderr.isatty(), 1 << 16, timeout=TIMEOUT_SECONDS, hooks=hooks)

    def is_unproven() -> bool:
        """A body with no stated length ends where the connection does, whole or not."""
        return not (md5 or {"Content-Length", "Transfer-Encoding"} & set(map(str.title, replies[-1].headers)))

    def get_checked(url: str, file: str, _: object) -> None:
        Path(file).unlink()  # only its owner could read it
        get(url, file, None)
        if replies[-1].headers.get("Content-Type", "").startswith("text/html"):
            raise ValueError("the server sent a web page, not the file")
        if is_unproven() and target.suffix not in _TEXT_SUFFIXES:
            _require_weights(Path(file))

    pooch.retrieve(url, md5 and f"md5:{md5}", target.name, target.parent, downloader=get_checked)
    if replies and is_unproven() and target.suffix in _TEXT_SUFFIXES:
        return target.replace(target.with_name(f"unproven_{target.name}"))  # so it is fetched each time
    return target


def _first_cause(error: BaseException) -> BaseException:
    """The HTTP client wraps a fault in several of its own, which say less."""
    inner = error.__cause__ if error.__suppress_context__ else error.__context__
    return _first_cause(inner) if inner else error


def _require_weights(path: Path) -> None:
    try:
        read_weights(path)
    except UserError:
        raise ConnectionError(f"the {path.stat().st_size} bytes that arrived are not whole weights") from None


def find_local(location: str | Path) -> Path | None:
    """The file on this machine that is named with or without its suffix, or by its folder."""
    path = Path(location).expanduser()
    inside = (path / name for name in ("model_final.pdparams", *HUB_FILES))
    return next(filter(Path.is_file, [path, Path(f"{path}.pdparams"), *inside]), None)


def _local(path: Path) -> Path:
    if found := find_local(path):
        return found
    neighbours = map(str, path.parent.glob("*.pdparams"))
    hint = did_you_mean(str(path), neighbours) or " Check the path, or train first."
    raise UserError(f"{path}: there is no such weights file.{hint}")


def _from_hub(location: str) -> Path:
    """`hf://owner/name`, with any `@revision` and `/file`, through the Hub's own client and cache."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    parts = location.removeprefix(HUB_PREFIX).split("/", 2)
    repository, _, quoted = "/".join(parts[:2]).partition("@")
    names, revision = parts[2:] or HUB_FILES, unquote(quoted) or None
    seconds = constants.HF_HUB_ETAG_TIMEOUT if os.environ.get("HF_HUB_ETAG_TIMEOUT") else HUB_SECONDS
    try:
        known = {name: try_to_load_from_cache(repository, name, revision=revision) for name in names}
        if cached := [path for path in known.values() if isinstance(path, str)]:
            return Path(cached[0])
        is_pinned = re.fullmatch("[0-9a-f]{40}", quoted)
        for name in (name for name in names if not (is_pinned and known[name])):
            try:
                if not constants.HF_HUB_OFFLINE:
                    hint = "" if name.endswith(_TEXT_SUFFIXES) else f" {_OTHER_WAYS}"
                    log.info("Downloading %s of %s from Hugging Face.%s", name, repository, hint)
                    _await_hub(hf_hub_url(repository, name, revision=revision), seconds)
                return _download_from_hub(repository, name, revision, seconds)
            except (EntryNotFoundError, TimeoutError) as error:
                # These kinds mean that the Hub gave no answer, but the cache may remember an earlier one.
                if isinstance(error, LocalEntryNotFoundError | TimeoutError) and known[name] is None:
                    raise
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise DownloadError(
            f"{location}: the download failed ({_hubs_reason(error)}). {_OTHER_WAYS}"
        ) from None
    raise AbsentError(f"{location}: the download failed (it has no {' or '.join(names)}).")


def _download_from_hub(repository: str, name: str, revision: str | None, etag_timeout: float) -> Path:
    """Raise `TimeoutError` once the file stops growing. Left to itself, the client waits for minutes."""
    from huggingface_hub import constants, hf_hub_download

    patience = (
        constants.HF_HUB_DOWNLOAD_TIMEOUT if os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT") else PAUSE_SECONDS
    )
    blobs = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "blobs")
    outcome: Future[str] = Future()

    def get() -> None:
        try:
            outcome.set_result(
                hf_hub_download(repository, name, revision=revision, etag_timeout=etag_timeout)
            )
        except BaseException as error:
            outcome.set_exception(error)

    # Xet, and the client's chunks of 10 MB, write so seldom that a slow line would look dead.
    usual = constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE
    constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE = True, 1 << 15
    try:
        threading.Thread(target=get, daemon=True).start()
        size, grown = 0, time.monotonic()
        while not wait([outcome], timeout=0.25).done:
            with suppress(FileNotFoundError):  # it has just become whole
                if size != (size := sum(part.stat().st_size for part in blobs.glob("*.incomplete"))):
                    grown = time.monotonic()
            if time.monotonic() - grown > patience:
                raise TimeoutError(f"nothing arrived for {patience:g} s; HF_HUB_DOWNLOAD_TIMEOUT sets that")
        return Path(outcome.result())
    finally:
        constants.HF_HUB_DISABLE_XET, constants.DOWNLOAD_CHUNK_SIZE = usual


def _await_hub(url: str, seconds: float) -> None:
    """Raise `TimeoutError` unless the Hub answers in time. Left to itself, its client tries for minutes."""
    from huggingface_hub import get_hf_file_metadata

    faults: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def ask() -> None:
        try:
            get_hf_file_metadata(url, timeout=seconds)
            faults.put(None)
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            faults.put(error if status is None or status in _BUSY else None)  # a refusal is an answer

    deadline, reason = (
        time.monotonic() + seconds,
        f"no answer in {seconds:g} s; HF_HUB_ETAG_TIMEOUT sets that",
    )
    for pause in (0, *RETRY_SECONDS):
        if (left := deadline - time.monotonic() - pause) <= 0:
            break
        time.sleep(pause)
        # On a thread, as no time-out covers looking a name up, and each of its addresses gets a whole one.
        threading.Thread(target=ask, daemon=True).start()
        with suppress(queue.Empty):
            if (fault := faults.get(timeout=left)) is None:
                return
            reason = reason if time.monotonic() >= deadline else _hubs_reason(fault)
    raise TimeoutError(reason)


def _hubs_reason(error: BaseException) -> str:
    """The reason comes after the status, and for a refusal that it takes for being offline, in the cause."""
    is_second_hand = isinstance(error, FileNotFoundError) and error.__cause__ is not None
    return " ".join(str(error.__cause__ if is_second_hand else error).split()).rstrip(".")
