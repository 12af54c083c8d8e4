"""ppcore from Python, a module a verb. Paddle is imported only by the calls that need it."""

from ppcore.engine.paddle_inference import open_paddle_network
from ppcore.runtime.backends import BACKENDS

BACKENDS["paddle"] = open_paddle_network
