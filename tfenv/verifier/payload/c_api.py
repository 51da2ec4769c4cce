"""Computes the known answers through TensorFlow's C API."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

FLOAT = 1


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class CApi:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.status = self.call("TF_NewStatus")
        self.version = self.call("TF_Version", returns=c_char_p).decode()
        self.context = None

    def gpus(self) -> list[str]:
        self.context = self.checked("TFE_NewContext", self.call("TFE_NewContextOptions"))
        devices = self.checked("TFE_ContextListDevices", self.context)
        names = []
        for index in range(self.call("TF_DeviceListCount", devices, returns=c_int)):
            if self.checked("TF_DeviceListType", devices, index, returns=c_char_p) == b"GPU":
                names.append(self.checked("TF_DeviceListName", devices, index, returns=c_char_p).decode())
        return names

    def compute(self, device: str) -> dict[str, list[float]]:
        return {"matmul": self.eager_matmul(device.encode()), "gradient": self.gradient(device.encode())}

    def call(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = getattr(self.library, name)
        function.restype = returns
        result = function(*arguments)
        if returns is c_void_p:
            return c_void_p(result)  # as a plain int, ctypes would pass it on cut to 32 bits
        return result

    def checked(self, name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        """Calls a function whose last argument is a status."""
        result = self.call(name, *arguments, self.status, returns=returns)
        self.raise_on_failure(name)
        return result

    def raise_on_failure(self, name: str) -> None:
        if self.call("TF_GetCode", self.status, returns=c_int):
            message = self.call("TF_Message", self.status, returns=c_char_p).decode(errors="replace")
            raise RuntimeError(f"{name}: {message}")

    def tensor(self, shape: list[int], values: list[float]) -> Any:
        size = 4 * len(values)
        tensor = self.call("TF_AllocateTensor", FLOAT, (c_int64 * len(shape))(*shape), len(shape), c_size_t(size))
        ctypes.memmove(self.call("TF_TensorData", tensor), (c_float * len(values))(*values), size)
        return tensor

    def values(self, tensor: Any, count: int) -> list[float]:
        return list(self.call("TF_TensorData", tensor, returns=POINTER(c_float))[:count])

    def eager_matmul(self, device: bytes) -> list[float]:
        matrix = self.checked("TFE_NewTensorHandle", self.tensor([2, 2], [1, 2, 3, 4]))
        operation = self.checked("TFE_NewOp", self.context, b"MatMul")
        self.checked("TFE_OpSetDevice", operation, device)
        self.checked("TFE_OpAddInput", operation, matrix)
        self.checked("TFE_OpAddInput", operation, matrix)
        self.call("TFE_OpSetAttrType", operation, b"T", FLOAT)
        result = c_void_p()
        self.checked("TFE_Execute", operation, byref(result), byref(c_int(1)))
        return self.values(self.checked("TFE_TensorHandleResolve", result), 4)

    def node(self, graph: Any, device: bytes, kind: bytes, name: bytes, source: Output | None = None) -> Output:
        description = self.call("TF_NewOperation", graph, kind, name)
        self.call("TF_SetDevice", description, device)
        if source is None:
            self.call("TF_SetAttrType", description, b"dtype", FLOAT)
        else:
            self.call("TF_AddInput", description, source)
        return Output(self.checked("TF_FinishOperation", description), 0)

    def gradient(self, device: bytes) -> list[float]:
        """The derivative of x^2 + x^8 at 3."""
        graph = self.call("TF_NewGraph")
        x = self.node(graph, device, b"Placeholder", b"x")
        x2 = self.node(graph, device, b"Square", b"x2", x)
        x4 = self.node(graph, device, b"Square", b"x4", x2)
        x8 = self.node(graph, device, b"Square", b"x8", x4)
        slope = Output()
        self.call("TF_AddGradients", graph, (Output * 2)(x2, x8), 2, byref(x), 1, None, self.status, byref(slope))
        self.raise_on_failure("TF_AddGradients")
        session = self.checked("TF_NewSession", graph, self.call("TF_NewSessionOptions"))
        feed = self.tensor([], [3])
        result = c_void_p()
        inputs = (byref(x), byref(feed), 1)
        outputs = (byref(slope), byref(result), 1)
        self.checked("TF_SessionRun", session, None, *inputs, *outputs, None, 0, None)
        return self.values(result, 1)
