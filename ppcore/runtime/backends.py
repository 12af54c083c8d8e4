"""The engines that run a bundle's network. Each is imported only when it is chosen."""

import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from ppcore.errors import UserError, did_you_mean, missing_extra
from ppcore.runtime.bundle import LITERT, MNN, NCNN_GRAPH, NCNN_WEIGHTS, ONNX, Bundle, Description, TensorSpec
from ppcore.runtime.predictor import Backend, Predictor
from ppcore.runtime.providers import CUDA, INSTALL_FOR_CARDS, TENSORRT, TensorRTSessions, short_name
from ppcore.structures import Array, Batch

log = logging.getLogger(__name__)

Network: TypeAlias = Callable[[dict[str, Array]], Sequence[Array]]
"""From the named inputs to the outputs, in the bundle's order. Any thread may call it."""

_MNN_EXECUTOR = threading.Lock()  # all of a process's MNN models run on one
_STATIC_BACKENDS = ("ncnn", "litert")  # their files have the bundle's `static_size`


@dataclass(frozen=True)
class Runtime:
    """What runs a bundle, and how.

    Args:
        backend: One of `BACKENDS`.
        providers: ONNX Runtime's execution providers, best first, such as `tensorrt` and `cuda`.
        threads: CPU threads for one call; the engine's own choice if None.
        shares_cores: Other threads have work between calls, so the engine's must sleep and not spin.
    """

    backend: str = "onnxruntime"
    providers: Sequence[str] = ()
    threads: int | None = None
    shares_cores: bool = False

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            hint = did_you_mean(self.backend, BACKENDS) or f" Choose from {', '.join(BACKENDS)}."
            raise UserError(f"There is no back end {self.backend}.{hint}")
        if self.providers and self.backend != "onnxruntime":
            raise UserError(f"Providers are ONNX Runtime's. Leave them out with the {self.backend} back end.")
        if self.threads is not None and self.threads < 1:
            raise UserError(f"threads is {self.threads}. It must be at least 1.")

    def open(self, bundle: Bundle) -> Backend:
        """Load the bundle's network."""
        network = BACKENDS[self.backend](bundle, self)
        described = self._described(bundle)
        inputs, outputs = described.inputs, described.outputs

        def run(batch: Batch) -> dict[str, Array]:
            feed = {name: _checked(name, batch[name], spec) for name, spec in inputs.items()}
            return dict(zip(outputs, network(feed), strict=True))

        return one_at_a_time(run, list(inputs)) if described.is_static else run

    def predictor(self, bundle: Bundle) -> Predictor:
        described = self._described(bundle)
        sides = described.inputs["image"]["shape"][2:] if "image" in described.inputs else ()
        is_fixed = any(isinstance(side, int) for side in sides)
        return Predictor(
            described.processor, self.open(bundle), described.batch_size, has_fixed_size=is_fixed
        )

    def _described(self, bundle: Bundle) -> Description:
        return bundle.description.made_static() if self.backend in _STATIC_BACKENDS else bundle.description


def one_at_a_time(backend: Backend, inputs: Sequence[str]) -> Backend:
    """For a network that takes no batches."""

    def run(batch: Batch) -> dict[str, Array]:
        if (count := len(batch[inputs[0]])) == 1:
            return backend(batch)
        results = [backend({name: batch[name][row : row + 1] for name in inputs}) for row in range(count)]
        return {name: np.concatenate([each[name] for each in results]) for name in results[0]}

    return run


def _checked(name: str, value: Array, spec: TensorSpec) -> Array:
    pairs = zip(value.shape, spec["shape"], strict=False)
    if value.ndim != len(spec["shape"]) or any(isinstance(fixed, int) and n != fixed for n, fixed in pairs):
        raise UserError(
            f"The network takes {name} as {list(spec['shape'])}, but preprocessing gave {list(value.shape)}. "
            "Undo the change to the bundle's processor, or export the model again with it."
        )
    return np.ascontiguousarray(value, spec["dtype"])


def in_turns(network: Network, lock: AbstractContextManager[object]) -> Network:
    """For an engine that keeps a call's tensors in itself. A call uses all of its threads anyway."""

    def run(feed: dict[str, Array]) -> Sequence[Array]:
        with lock:
            return network(feed)

    return run


def unreadable(path: object, error: object) -> UserError:
    cause = str(error).strip().splitlines()[-1][-300:]
    return UserError(f"{path}: cannot be loaded ({cause}). Copy the bundle again, or export it again.")


def import_onnxruntime() -> ModuleType:
    """ONNX Runtime, with its telemetry off. Import it only through here."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def onnx_session(model: Path | bytes, runtime: Runtime, for_tensorrt: Mapping[str, Any] | None = None) -> Any:
    """An ONNX Runtime session that is sure to be on the providers asked for."""
    onnxruntime = import_onnxruntime()
    providers = [
        _provider(name, onnxruntime.get_available_providers()) for name in runtime.providers or ["cpu"]
    ]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = runtime.threads or 0
    if runtime.shares_cores:
        options.add_session_config_entry("session.force_spinning_stop", "1")
    if {CUDA, TENSORRT} & set(providers):
        onnxruntime.preload_dlls()  # CUDA's libraries from pip are on no search path
    # By default, cuDNN would time every algorithm again for each new shape of photo.
    settings = {CUDA: {"cudnn_conv_algo_search": "HEURISTIC"}, TENSORRT: for_tensorrt or {}}
    try:
        session = onnxruntime.InferenceSession(
            model, options, providers, [settings.get(name, {}) for name in providers]
        )
    except Exception as error:  # its errors share no base class
        raise unreadable(model if isinstance(model, Path) else "The graph", error) from None
    # Left alone, it would carry on with the CPU.
    if failed := [name for name in providers if name not in session.get_providers()]:
        raise UserError(f"{failed[0]} did not start. Install its libraries and driver, or choose another.")
    session.disable_fallback()
    return session


def simplified_graph(model: Path | bytes) -> bytes:
    """An ONNX graph after those of ONNX Runtime's rewrites that give standard operators, for any hardware."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    # The first would hide a layer from the quantizer. The others would change what that has rounded.
    skipped = ["MatMulAddFusion", "QDQPropagationTransformer", "WeightBiasQuantization"]
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = f"{folder}/simple.onnx"
        try:
            onnxruntime.InferenceSession(
                model, options, ["CPUExecutionProvider"], disabled_optimizers=skipped
            )
        except Exception as error:  # its errors share no base class
            raise unreadable(model if isinstance(model, Path) else "The graph", error) from None
        return Path(options.optimized_model_filepath).read_bytes()


def _provider(name: str, available: Sequence[str]) -> str:
    by_short_name = {short_name(full): full for full in available}
    if short_name(name) not in by_short_name:
        raise UserError(
            f"This ONNX Runtime has no provider {name}; it has {', '.join(by_short_name)}. For cuda and "
            f"tensorrt, run: {INSTALL_FOR_CARDS}"
        )
    return by_short_name[short_name(name)]


def _onnxruntime(bundle: Bundle, runtime: Runtime) -> Network:
    is_int8 = bundle.description.checks.get(ONNX, "").startswith("INT8")
    on_tensorrt = short_name(TENSORRT) in map(short_name, runtime.providers)
    if is_int8 and on_tensorrt:
        log.warning(
            "%s: is in INT8 for CPUs, with zero points that TensorRT rejects, so ONNX Runtime runs those "
            "layers on the next provider. Give TensorRT the float bundle.",
            bundle.folder,
        )
    model, described = bundle.file(ONNX), bundle.description
    open_session, outputs = partial(onnx_session, model, runtime), list(described.outputs)
    session = TensorRTSessions(model, described.inputs, open_session) if on_tensorrt else open_session()
    return lambda feed: session.run(outputs, feed)


def _openvino(bundle: Bundle, runtime: Runtime) -> Network:
    # Importing OpenVINO sends a usage event, unless this package cannot be found.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        import openvino
    except ModuleNotFoundError:
        raise missing_extra("OpenVINO", "openvino") from None
    # On some CPUs it would choose half precision by itself.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": runtime.threads or 0}
    path = bundle.file(ONNX)
    try:
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    except RuntimeError as error:
        raise unreadable(path, error) from None
    return in_turns(lambda feed: request.infer(feed, share_inputs=True).to_tuple(), threading.Lock())


def _mnn(bundle: Bundle, runtime: Runtime) -> Network:
    try:
        from MNN import expr, nn
    except ModuleNotFoundError:
        raise missing_extra("MNN", "mobile") from None
    path, inputs, outputs = bundle.file(MNN), bundle.description.inputs, bundle.description.outputs
    # Without a manager it takes four threads, whatever its `thread_num` says.
    settings = {"precision": "high", "numThread": runtime.threads or os.cpu_count() or 1}
    manager = nn.create_runtime_manager((settings,))
    module = nn.load_module_from_file(str(path), list(inputs), list(outputs), runtime_manager=manager)

    def variable(value: Array) -> Any:
        kind, dtype = (expr.float, np.float32) if value.dtype.kind == "f" else (expr.int, np.int32)
        return expr.const(value.astype(dtype, copy=False), list(value.shape), expr.NCHW, kind)

    def run(feed: dict[str, Array]) -> list[Array]:
        results = module.forward([variable(value) for value in feed.values()])
        if len(results) != len(outputs):
            raise unreadable(path, "MNN gave no result")
        plain = [expr.convert(result, expr.NCHW) for result in results]  # `read` only lends their memory
        return [
            np.array(each.read(), spec["dtype"]) for each, spec in zip(plain, outputs.values(), strict=True)
        ]

    return in_turns(run, _MNN_EXECUTOR)


def _ncnn(bundle: Bundle, runtime: Runtime) -> Network:
    try:
        import ncnn
    except ModuleNotFoundError:
        raise missing_extra("ncnn", "ncnn") from None
    net, outputs = ncnn.Net(), bundle.description.outputs
    net.opt.num_threads = runtime.threads or net.opt.num_threads
    # On some CPUs it would choose half precision by itself.
    for setting in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{setting}", False)
    for load, name in ((net.load_param, NCNN_GRAPH), (net.load_model, NCNN_WEIGHTS)):
        if load(str(bundle.file(name))):
            raise unreadable(bundle.file(name), "ncnn refuses it")

    def run(feed: dict[str, Array]) -> list[Array]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(feed["image"][0]).clone())
            results = [extractor.extract(f"out{index}") for index in range(len(outputs))]
            if any(status for status, _ in results):
                raise unreadable(bundle.file(NCNN_GRAPH), "ncnn gave no result")
            arrays = [np.array(result)[None] for _, result in results]
        # Most have lost their batch axis, but not all.
        ranks = (len(spec["shape"]) for spec in outputs.values())
        return [array.reshape(array.shape[-rank:]) for array, rank in zip(arrays, ranks, strict=True)]

    return in_turns(run, threading.Lock())


def _litert(bundle: Bundle, runtime: Runtime) -> Network:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ModuleNotFoundError:
        raise missing_extra("LiteRT", "litert") from None
    path = bundle.file(LITERT)
    try:
        interpreter = Interpreter(
            model_content=path.read_bytes(), num_threads=runtime.threads or os.cpu_count()
        )
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise unreadable(path, error) from None
    (image,), outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def run(feed: dict[str, Array]) -> list[Array]:
        interpreter.set_tensor(image["index"], feed["image"].transpose(0, 2, 3, 1))
        interpreter.invoke()
        return [interpreter.get_tensor(output["index"]) for output in outputs]

    return in_turns(run, threading.Lock())


BACKENDS: dict[str, Callable[[Bundle, Runtime], Network]] = {
    "onnxruntime": _onnxruntime,
    "openvino": _openvino,
    "mnn": _mnn,
    "ncnn": _ncnn,
    "litert": _litert,
}
"""By name. Paddle Inference is added by `ppcore.api`, as nothing in this layer may need Paddle."""
