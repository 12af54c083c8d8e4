"""The Open Inference Protocol, version 2, over REST: what KServe's and Triton's clients speak."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import BaseModel, Field, NonNegativeInt

from ppcore.errors import UserError, did_you_mean
from ppcore.runtime.server.limits import Refusal
from ppcore.runtime.server.service import RequestOptions, Service, parse_json
from ppcore.runtime.server.tensors import datatype_of, read_tensor, stack_records, tensor_bytes
from ppcore.structures import Array, as_json

HEADER_LENGTH = "Inference-Header-Content-Length"
VERSION = "1"


class _Parameters(RequestOptions):
    """Those that mean something here, of the request or of one of its tensors."""

    binary_data_output: bool = False
    binary_data: bool | None = None
    binary_data_size: NonNegativeInt | None = None


class _Output(BaseModel):
    name: str
    parameters: _Parameters = _Parameters()


class _Input(_Output):
    shape: list[NonNegativeInt] = Field(max_length=8)
    datatype: str
    data: list[Any] | None = None


class _Inference(BaseModel):
    id: str | None = None
    parameters: _Parameters = _Parameters()
    inputs: list[_Input]
    outputs: list[_Output] | None = None


def open_inference_routes(service: Service) -> APIRouter:
    example_name = Path(openapi_examples={service.name: {"value": service.name}})

    async def require_model(name: Annotated[str, example_name], request: Request) -> None:
        if name != service.name or request.path_params.get("version", VERSION) != VERSION:
            raise Refusal(404, f"There is no such model. This server has {service.name}, version {VERSION}.")

    server, model = (
        APIRouter(tags=["Open Inference Protocol"]),
        APIRouter(dependencies=[Depends(require_model)]),
    )

    @server.get("/v2")
    async def server_metadata() -> dict[str, Any]:
        return {"name": "ppcore", "version": version("ppcore"), "extensions": ["binary_tensor_data"]}

    @server.get("/v2/health/live")
    async def live() -> dict[str, bool]:
        return {"live": True}

    @server.get("/v2/health/ready")
    async def ready() -> dict[str, bool]:
        return {"ready": True}

    @model.get("/ready")
    async def model_ready() -> dict[str, Any]:
        return {"name": service.name, "ready": True}

    @model.get("")
    async def model_metadata() -> dict[str, Any]:
        inputs = [
            {"name": name, "datatype": kind, "shape": [-1]} for name, kind in service.kind.tensors().items()
        ]
        outputs = [
            {"name": name, "datatype": datatype_of(array), "shape": [-1, -1, *array.shape[2:]][: array.ndim]}
            for name, array in stack_records([service.example_record]).items()
        ]
        return {
            "name": service.name,
            "versions": [VERSION],
            "platform": "ppcore",
            "inputs": inputs,
            "outputs": outputs,
        }

    @model.post("/infer", openapi_extra=_infer_docs(service))
    async def infer(request: Request) -> Response:
        """Predict. Tensors may be JSON or binary, and `parameters` may hold options, such as `threshold`."""
        body = await request.body()
        split = request.headers.get(HEADER_LENGTH, str(len(body)))
        if not (split.isdecimal() and len(split) < 20 and int(split) <= len(body)):
            raise UserError(f"{HEADER_LENGTH} must be the JSON's length, at most {len(body)}.")
        asked = parse_json(body[: int(split)], _Inference)
        tensors = _read_inputs(asked.inputs, body[int(split) :], list(service.kind.tensors()))
        items = service.kind.items(tensors)
        records = await service.predict(items, asked.parameters)
        return _response(service.name, asked, stack_records(records), service.warnings(items))

    server.include_router(model, prefix="/v2/models/{name}")
    server.include_router(model, prefix="/v2/models/{name}/versions/{version}", include_in_schema=False)
    return server


def _infer_docs(service: Service) -> dict[str, Any]:
    example, datatypes = service.kind.json_example, service.kind.tensors()
    values = example if isinstance(example, Mapping) else dict.fromkeys(datatypes, example)
    inputs = [
        {"name": name, "shape": [1], "datatype": datatype, "data": [values[name]]}
        for name, datatype in datatypes.items()
    ]
    content = {"application/json": {"schema": {"type": "object"}, "example": {"inputs": inputs}}}
    return {"requestBody": {"required": True, "content": content}}


def _read_inputs(inputs: list[_Input], binary: bytes, names: list[str]) -> dict[str, Array]:
    given = [each.name for each in inputs]
    if sorted(given) != sorted(names):
        raise UserError(f"The model's inputs are {', '.join(names)}, but the request has {', '.join(given)}.")
    tensors, end = {}, 0
    for each in inputs:
        data: bytes | list[Any] | None = each.data
        if each.parameters.binary_data_size is not None:
            start, end = end, end + each.parameters.binary_data_size
            data = binary[start:end]
        if data is None:
            raise UserError(f"The input {each.name} has neither data nor a binary_data_size.")
        tensors[each.name] = read_tensor(each.name, each.datatype, each.shape, data)
    if end != len(binary):
        raise UserError(f"The inputs' binary sizes add up to {end}, but {len(binary)} bytes follow the JSON.")
    return tensors


def _response(name: str, asked: _Inference, tensors: dict[str, Array], warnings: list[str]) -> Response:
    outputs, binary = [], []
    for output in {
        each.name: each for each in asked.outputs or [_Output(name=key) for key in tensors]
    }.values():
        if output.name not in tensors:
            hint = did_you_mean(output.name, tensors) or f" It has {', '.join(tensors)}."
            raise UserError(f"The model has no output {output.name}.{hint}")
        array, as_binary = tensors[output.name], output.parameters.binary_data
        entry: dict[str, Any] = {"name": output.name, "datatype": datatype_of(array), "shape": array.shape}
        if asked.parameters.binary_data_output if as_binary is None else as_binary:
            binary.append(tensor_bytes(array))
            entry["parameters"] = {"binary_data_size": len(binary[-1])}
        else:
            entry["data"] = as_json(array.ravel())
        outputs.append(entry)
    answer: dict[str, Any] = {"model_name": name, "model_version": VERSION, "outputs": outputs}
    if asked.id is not None:
        answer["id"] = asked.id
    if warnings:
        answer["parameters"] = {"warnings": "\n".join(warnings)}  # a parameter cannot be a list
    header = json.dumps(answer).encode()
    if not binary:
        return Response(header, media_type="application/json")
    return Response(
        b"".join([header, *binary]), 200, {HEADER_LENGTH: str(len(header))}, "application/octet-stream"
    )
