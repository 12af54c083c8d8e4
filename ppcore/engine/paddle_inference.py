"""Paddle Inference, as a back end for bundles. Paddle is imported only when it is chosen."""

import os
import threading

from ppcore.errors import missing_extra
from ppcore.runtime.backends import Network, Runtime, in_turns, unreadable
from ppcore.runtime.bundle import PADDLE_GRAPH, PADDLE_WEIGHTS, Bundle
from ppcore.structures import Array


def open_paddle_network(bundle: Bundle, runtime: Runtime) -> Network:
    try:
        from paddle import inference
    except ModuleNotFoundError:
        raise missing_extra("PaddlePaddle", "cpu") from None
    config = inference.Config(str(bundle.file(PADDLE_GRAPH)), str(bundle.file(PADDLE_WEIGHTS)))
    config.disable_glog_info()
    config.disable_onednn()  # with it, some resizes are silently different, and Paddle 3.3.1 crashes
    config.set_cpu_math_library_num_threads(runtime.threads or os.cpu_count() or 1)
    try:
        predictor = inference.create_predictor(config)
    except (RuntimeError, ValueError, OSError) as error:
        raise unreadable(bundle.folder / PADDLE_GRAPH, error) from None

    def run(feed: dict[str, Array]) -> list[Array]:
        for name, value in feed.items():
            predictor.get_input_handle(name).copy_from_cpu(value)
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    return in_turns(run, threading.Lock())
