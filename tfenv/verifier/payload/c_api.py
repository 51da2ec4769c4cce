"""The known answers through TensorFlow's C API."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Callable

FLOAT = 1


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Api:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.status = self.call("TF_NewStatus")

    def call(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = getattr(self.library, name)
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def checked(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        result = self.call(name, *arguments, self.status, returns=returns)
        if self.call("TF_GetCode", self.status, returns=c_int):
            raise RuntimeError(
                name + ": " + self.call("TF_Message", self.status, returns=c_char_p).decode(errors="replace")
            )
        return result

    def tensor(self, shape: list[int], values: list[float]) -> Any:
        tensor = self.call(
            "TF_AllocateTensor", FLOAT, (c_int64 * len(shape))(*shape), len(shape), c_size_t(4 * len(values))
        )
        ctypes.memmove(self.call("TF_TensorData", tensor), (c_float * len(values))(*values), 4 * len(values))
        return tensor

    def values(self, tensor: Any, count: int) -> list[float]:
        return list(self.call("TF_TensorData", tensor, returns=POINTER(c_float))[:count])


def gpus_of(api: Api, context: Any) -> list[str]:
    devices = api.checked("TFE_ContextListDevices", context)
    return [
        api.checked("TF_DeviceListName", devices, index, returns=c_char_p).decode()
        for index in range(api.call("TF_DeviceListCount", devices, returns=c_int))
        if api.checked("TF_DeviceListType", devices, index, returns=c_char_p) == b"GPU"
    ]


def eager_matmul(api: Api, context: Any, device: bytes) -> list[float]:
    matrix = api.checked("TFE_NewTensorHandle", api.tensor([2, 2], [1, 2, 3, 4]))
    operation = api.checked("TFE_NewOp", context, b"MatMul")
    api.checked("TFE_OpSetDevice", operation, device)
    api.checked("TFE_OpAddInput", operation, matrix)
    api.checked("TFE_OpAddInput", operation, matrix)
    api.call("TFE_OpSetAttrType", operation, b"T", FLOAT)
    result = c_void_p()
    api.checked("TFE_Execute", operation, byref(result), byref(c_int(1)))
    return api.values(api.checked("TFE_TensorHandleResolve", result), 4)


def gradient(api: Api, device: bytes) -> list[float]:
    graph = api.call("TF_NewGraph")

    def node(kind: bytes, name: bytes, source: Output | None = None) -> Output:
        description = api.call("TF_NewOperation", graph, kind, name)
        api.call("TF_SetDevice", description, device)
        if source is None:
            api.call("TF_SetAttrType", description, b"dtype", FLOAT)
        else:
            api.call("TF_AddInput", description, source)
        return Output(api.checked("TF_FinishOperation", description), 0)

    x = node(b"Placeholder", b"x")
    y = node(b"Square", b"y", x)
    z = node(b"Square", b"z", node(b"Square", b"y2", y))
    result, tensor = Output(), c_void_p()
    api.call("TF_AddGradients", graph, (Output * 2)(y, z), 2, byref(x), 1, None, api.status, byref(result))
    if not result.operation:
        raise RuntimeError(
            "TF_AddGradients: " + api.call("TF_Message", api.status, returns=c_char_p).decode(errors="replace")
        )
    session = api.checked("TF_NewSession", graph, api.call("TF_NewSessionOptions"))
    feed = api.tensor([], [3])
    api.checked(
        "TF_SessionRun", session, None, byref(x), byref(feed), 1, byref(result), byref(tensor), 1, None, 0, None
    )
    return api.values(tensor, 1)


def prove(path: str, job: dict[str, Any], say: Callable[..., None]) -> None:
    api = Api(path)
    missing = [name for name in job["symbols"] if not hasattr(api.library, name)]
    say(version=api.call("TF_Version", returns=c_char_p).decode(), missing_symbols=missing, stage="listing devices")
    context = api.checked("TFE_NewContext", api.call("TFE_NewContextOptions"))
    gpus = gpus_of(api, context)
    say(gpus=gpus, stage="computing")
    devices = [name.encode() for name in (gpus if job["use_gpu"] and gpus else ["/device:CPU:0"])]
    say(
        answers=[
            {"matmul": eager_matmul(api, context, device), "gradient": gradient(api, device)} for device in devices
        ]
    )
