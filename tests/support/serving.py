"""Servers on the loopback address, for tests."""

import threading
import time
from contextlib import contextmanager

import httpx

from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.runtime.backends import Runtime
from ppcore.runtime.server.app import create_app
from ppcore.runtime.server.limits import Limits
from ppcore.runtime.server.running import listen, server_for


@contextmanager
def serving(folder, api_key=None, wrap_backend=None, **limits):
    """A client of a real server that runs on a thread. `wrap_backend` applies once it has warmed up."""
    model = open_model(Request(weights=folder), Runtime(threads=1))
    predictor = model.predictor()
    app = create_app(model, predictor, Limits(**limits), api_key)
    if wrap_backend:
        predictor.backend = wrap_backend(predictor.backend)
    server = server_for(app, Limits(**limits), "critical")
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join(30)


def metric(client, name):
    lines = client.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
