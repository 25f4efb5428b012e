"""A GPU for machines without one. Its tensors hold real CPU data, say that they are on CUDA, and obey CUDA's rules.

Torch's meta and fake devices hold no data, so they stop at the first `nonzero` or `item`. Here the device is a mark on
the storage, which views share. A broken rule is noted and the work goes on, so that one run shows every fault.
"""

import threading
import traceback
import weakref
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from SimpleBADLib.methods.autoencoder.reconstruction import convolution_type

DEVICE = torch.device("cuda", 0)

_PROPERTIES = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
_ACROSS_DEVICES = {"copy_", "__set__", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type"}
_CONVERSIONS = {"tensor", "as_tensor", "new_tensor"}
_WITHOUT_CPU_SCALARS = {"cat", "stack"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "mv", "dot", "einsum", "tensordot"}


def _tensors(tree):
    if isinstance(tree, tuple | list | dict):
        return [own for part in (tree.values() if isinstance(tree, dict) else tree) for own in _tensors(part)]
    return [tree] if isinstance(tree, torch.Tensor) else []


def _on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "gpu_bytes")


def _is_gpu(device):
    return torch.device(device).type == "cuda"


def _broken_rule(name, args, kwargs):
    """For a call that is given a tensor on the GPU."""
    tensors = _tensors((args, kwargs))
    if name in ("numpy", "__array__"):
        return "numpy is given a tensor on the GPU"
    if name in _PRODUCTS and not tensors[0].is_floating_point():
        return "CUDA has no matrix product of integers"
    if name in ("__getitem__", "__setitem__"):
        parts = args[1] if type(args[1]) is tuple else [args[1]]
        indices = [index for index in parts if getattr(index, "ndim", 0) or isinstance(index, list | range)]
        if not _on_gpu(args[0]) and any(map(_on_gpu, _tensors(indices))):
            return "a tensor on the CPU is indexed from the GPU"
        if not indices:
            return None  # a plain copy
        tensors = _tensors((args[0], args[2:]))
    elif name in _ACROSS_DEVICES | _CONVERSIONS:
        return None
    in_place = name.endswith("_") and not name.endswith("__")
    placed = [own for own in tensors if own.dim() or _on_gpu(own) or name in _WITHOUT_CPU_SCALARS]
    if len({_on_gpu(own) for own in placed + (tensors[:1] if in_place else [])}) > 1:
        return f"{name} mixes devices"
    return None


class SimulatedGpu(TorchFunctionMode):
    def __init__(self, capacity=8 * 2**30):
        super().__init__()
        self.faults = set()
        self.capacity, self.used, self.peak = capacity, 0, 0  # bytes, without what torch's kernels take inside

    @contextmanager
    def plugged_in(self):
        start = threading.Thread.start

        def start_in_mode(thread):  # a mode belongs to one thread
            run = thread.run

            def run_in_mode():
                with self:
                    run()

            thread.run = run_in_mode
            start(thread)

        has_bfloat16 = convolution_type(torch.device("cpu"), (96, 112, 96)) == torch.bfloat16
        answers = {
            "mem_get_info": lambda device: (self.capacity - self.used, self.capacity),
            "get_device_capability": lambda device: (8, 0) if has_bfloat16 else (7, 5),
        }
        with mock.patch.multiple(torch.cuda, **answers), mock.patch("threading.Thread.start", start_in_mode), self:
            yield self

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        given = _tensors((args, kwargs))
        from_gpu = any(map(_on_gpu, given))
        if name == "__get__" and from_gpu and function.__self__.__name__ in _PROPERTIES:
            return _PROPERTIES[function.__self__.__name__]
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, args[0], args[1:], kwargs)
        if name == "pin_memory":
            if from_gpu:
                self._note("a tensor on the GPU is pinned")
            return args[0].clone()
        if from_gpu and (rule := _broken_rule(name, args, kwargs)):
            self._note(rule)
        to_gpu = _on_gpu(args[0]) if name in ("copy_", "new_tensor") else from_gpu and name != "tensor"
        if kwargs.get("device") is not None and name != "_parse_to":
            if to_gpu := _is_gpu(kwargs["device"]):
                kwargs["device"] = "cpu"
                if kwargs.get("generator"):
                    self._note("a generator of the CPU fills a tensor on the GPU")
            if name == "as_tensor":
                return self._moved("cuda" if to_gpu else "cpu", function(*args, **kwargs), (), {})
        result = function(*args, **kwargs)
        if to_gpu:
            staying = {id(own.untyped_storage()) for own in given if not _on_gpu(own)}
            for own in _tensors(result):
                if id(own.untyped_storage()) not in staying:
                    self._mark(own)
        return result

    def _moved(self, name, tensor, args, kwargs):
        if name != "to":
            args, kwargs = (name,), {}
        elif args and isinstance(args[0], torch.Tensor):
            args = (DEVICE if _on_gpu(args[0]) else "cpu", args[0].dtype, *args[1:])
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = _on_gpu(tensor) if device is None else _is_gpu(device)
        copy = copy or to_gpu != _on_gpu(tensor)
        result = tensor.to(None if to_gpu else device, dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return self._mark(result) if to_gpu else result

    def _mark(self, tensor):
        storage = tensor.untyped_storage()
        if not _on_gpu(tensor):
            storage.gpu_bytes = [0]
            weakref.finalize(storage, self._resize, storage.gpu_bytes, 0)
        self._resize(storage.gpu_bytes, storage.nbytes())
        return tensor

    def _resize(self, counted, size):
        self.used += size - counted[0]
        counted[0], self.peak = size, max(self.peak, self.used)

    def _note(self, rule):
        frames = [own for own in traceback.extract_stack() if not own.filename.startswith((__file__, *torch.__path__))]
        self.faults.add(f"{frames[-1].filename}:{frames[-1].lineno}: {rule}")
