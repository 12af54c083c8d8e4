"""What makes Paddle fast on a CPU."""

from ppcore.kernels.device import to_device
from ppcore.kernels.switch import fast_kernels
from ppcore.kernels.tuning import tune_cpu, tuned_for_batches

__all__ = ["fast_kernels", "to_device", "tune_cpu", "tuned_for_batches"]
