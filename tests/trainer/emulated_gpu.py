"""A pytest plugin that makes every device but `cpu` an emulated one, which holds real values on the host.

Like a GPU it refuses to mix devices, and gives no NumPy array. A process can't take it back, so it needs its own.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

from textnn.ops import devices
from textnn.runs.format import Torch
from textnn.trainer import process

aten = torch.ops.aten
CPU = torch.device("cpu")
CROSSING = (aten._to_copy.default, aten.copy_.default, aten.to.dtype_layout, aten.to.device)


class Backend(_DummyBackendModule):
    """Its random numbers are the host's."""

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


_setup_privateuseone_for_python_backend("emulated", Backend())
DEVICE = torch.device("emulated", 0)


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        with torch.inference_mode(values.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.host = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    def tolist(self):
        return self.host.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return run(function, args, kwargs or {})


def run(function, args, kwargs):
    tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
    here = [tensor for tensor in tensors if isinstance(tensor, OnDevice)]
    target = torch.device(kwargs["device"]) if kwargs.get("device") is not None else None
    if not here and (target is None or target.type != DEVICE.type):
        return function(*args, **kwargs)
    if here and function not in CROSSING and any(t.dim() and not isinstance(t, OnDevice) for t in tensors):
        raise RuntimeError(f"{function} was given tensors on two devices")

    def on_host(value):
        if isinstance(value, torch.device) and value.type == DEVICE.type:
            return CPU
        return value.host if isinstance(value, OnDevice) else value

    results = function(*tree_map(on_host, args), **tree_map(on_host, kwargs))
    if target == CPU:
        return results
    given = {id(on_host(tensor)): tensor for tensor in tensors} if function._schema.is_mutable else {}
    return tree_map(lambda v: (given[id(v)] if id(v) in given else OnDevice(v)) if torch.is_tensor(v) else v, results)


class Creating(TorchDispatchMode):
    """For tensors that are made on the device, or moved there."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return run(function, args, kwargs or {})


def choose_device(name):
    return CPU if name == "cpu" else DEVICE


def reseed(seed, device):
    torch.set_rng_state(torch.Generator().manual_seed(seed).get_state())


devices.choose_device, process.reseed = choose_device, reseed
Torch.serves_all = property(lambda backend: backend.device != "cpu")
torch.autograd.set_multithreading_enabled(False)
Creating().__enter__()
