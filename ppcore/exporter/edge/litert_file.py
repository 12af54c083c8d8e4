"""Building a `.tflite` file through LiteRT's own schema."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ppcore.structures import Array

_SCHEMA_VERSION = 3
_LAST_BYTE_CODE = 127  # an older field holds only the operators up to this


class LiteRTFile:
    """Tensors are known by their numbers."""

    def __init__(self) -> None:
        self.tensors: list[schema.TensorT] = []
        self.calls: list[schema.OperatorT] = []
        self.buffers = [schema.BufferT()]  # the first stands for no data
        self.operators: list[str] = []

    def tensor(
        self, shape: Sequence[int], dtype: Any, steps: Any = None, zero: int = 0, axis: int = 0
    ) -> int:
        """An integer one stands for `(value - zero) * step`, with one step, or one for each on `axis`."""
        number, kind = len(self.tensors), getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor = schema.TensorT(shape=list(shape), type=kind, name=f"t{number}", hasRank=True)
        if steps is not None:
            scale = np.atleast_1d(steps).tolist()
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale, zeroPoint=[zero] * len(scale), quantizedDimension=axis
            )
        self.tensors.append(tensor)
        return number

    def constant(self, values: Array, steps: Array | None = None, axis: int = 0) -> int:
        number = self.tensor(values.shape, values.dtype, steps, axis=axis)
        self.tensors[number].buffer = len(self.buffers)
        self.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return number

    def shape(self, tensor: int) -> list[int]:
        return self.tensors[tensor].shape or []

    def add(self, name: str, inputs: Sequence[Any], output: int, options: str = "", **settings: Any) -> int:
        """Append an operator, and return its output. An input that is a list becomes an int32 constant.

        `options` names the schema's table for its `settings`, such as `Conv2D` for `Conv2DOptions`.
        """
        if name not in self.operators:
            self.operators.append(name)
        numbers = [
            each if isinstance(each, int) else self.constant(np.array(each, np.int32)) for each in inputs
        ]
        operator = schema.OperatorT(opcodeIndex=self.operators.index(name), inputs=numbers, outputs=[output])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**settings)
        self.calls.append(operator)
        return output

    def to_bytes(self, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> bytes:
        graph = schema.SubGraphT(tensors=self.tensors, operators=self.calls, name="main")
        graph.inputs, graph.outputs = list(inputs.values()), list(outputs.values())
        for name, number in {**inputs, **outputs}.items():
            self.tensors[number].name = name
        taken, given = ([schema.TensorMapT(*pair) for pair in side.items()] for side in (inputs, outputs))
        codes = [getattr(schema.BuiltinOperator, name) for name in self.operators]
        model = schema.ModelT(
            version=_SCHEMA_VERSION,
            operatorCodes=[
                schema.OperatorCodeT(deprecatedBuiltinCode=min(code, _LAST_BYTE_CODE), builtinCode=code)
                for code in codes
            ],
            subgraphs=[graph],
            description="ppcore",
            buffers=self.buffers,
            signatureDefs=[schema.SignatureDefT(taken, given, signatureKey="serving_default")],
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
