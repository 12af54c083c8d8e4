"""`ppcore.serve`."""

import importlib.util
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from ppcore.api.request import chosen_runtime, verb
from ppcore.errors import UserError, missing_extra
from ppcore.experiment.compose import Paths
from ppcore.experiment.opening import open_bundle, open_model
from ppcore.experiment.request import Request
from ppcore.processors.options import Options, check_options, takes_options
from ppcore.runtime.backends import Runtime
from ppcore.runtime.server.limits import Limits

_NEEDED = ("fastapi", "fastapi_offline", "uvicorn", "httptools", "python_multipart", "prometheus_client")


@verb
@takes_options
def serve(
    bundle: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    max_batch: int = Limits.max_batch,
    max_queue: int = Limits.max_queue,
    max_body_mb: float = Limits.max_body_mb,
    max_megapixels: float = Limits.max_megapixels,
    upload_seconds: float = Limits.upload_seconds,
    max_text_mb: float = Limits.max_text_mb,
    backend: str | None = None,
    providers: Sequence[str] = (),
    threads: int | None = None,
    plugin: Paths = (),
    **options: Unpack[Options],
) -> None:
    """Serve a bundle over HTTP, until SIGTERM or Ctrl-C.

    The keywords that are not listed here are those of `load`.

    Args:
        bundle: A folder that `export` wrote, or a pipeline's config.
        host: The address to listen on.
        port: The port to listen on; 0 takes a free one.
        api_key: Ask every client for this key; by default, for the one in `PPCORE_API_KEY` if that is set.
        max_batch: Inputs that run through the network together.
        max_queue: Requests in the server at once, from the first byte of the body to the answer.
        max_body_mb: Megabytes in a request's body.
        max_megapixels: Millions of pixels in an image.
        upload_seconds: The time in which a request's headers must arrive, and then its body.
        max_text_mb: Megabytes in one text, or in the cells of one row.
        plugin: A Python file or module, or several, that registers the bundle's own parts.
    """
    options = check_options(options)
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        raise missing_extra(missing[0], "serve")
    from ppcore.runtime.server import running
    from ppcore.runtime.server.app import create_app

    key = os.environ.get("PPCORE_API_KEY") if api_key is None else api_key
    if key is not None and not (key := key.strip()):
        raise UserError("The API key is empty. Give one, or unset PPCORE_API_KEY to serve without.")
    limits = Limits(max_batch, max_queue, max_body_mb, max_megapixels, upload_seconds, max_text_mb)
    runtime = replace(chosen_runtime(backend, providers, threads) or Runtime(), shares_cores=True)
    request = Request(weights=bundle, plugin=plugin)
    model = (open_model if request.pipeline else open_bundle)(request, runtime, options)
    app = create_app(model, model.predictor(), limits, key, host)
    with running.listen(host, port) as listener:
        running.serve(app, listener, limits, has_key=key is not None)
