"""`emulated_cuda.py NAME DIR [JSON]` is nets.py on the emulated GPUs of tests/gpu.

The core then keeps its vectors on those GPUs. PyTorch's side of each is the CPU: these stand-ins
take the place of the calls in holdfast/_torch/devices.py that only CUDA can answer. So the tests
show the order of all work and what crosses to the host, and nothing about PyTorch's own CUDA code.
"""

import ctypes
import os
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import nets
import torch
from holdfast._torch import devices, pausing


def as_tensor(value, *arguments, real=torch.as_tensor, **options):
    if not hasattr(value, "__cuda_array_interface__"):
        return real(value, *arguments, **options)
    interface = value.__cuda_array_interface__
    return devices.host_floats_at(interface["data"][0], *interface["shape"])


def empty_like(tensor, pin_memory=False, real=torch.empty_like, **options):
    return real(tensor, **options)


def set_device(ordinal):
    if "EMULATED_TORCH_ERROR" in os.environ:
        raise RuntimeError(os.environ["EMULATED_TORCH_ERROR"])


def pause(self, final_from, real=pausing.PausingThread.pause):
    Path("paused").touch()
    real(self, final_from)


def classify(model, batch, real=nets.classify):
    """Fails as a GPU does, in the first process that finds the file."""
    try:
        os.unlink("torch-fault")
    except FileNotFoundError:
        return real(model, batch)
    raise torch.AcceleratorError("CUDA error: uncorrectable ECC error encountered")


# The wheel's own modules would be found first, unless these are loaded already.
for module in ("cuda", "nccl"):
    ctypes.CDLL(f"libholdfast_{module}.so")
devices._place_of = lambda ordinal: torch.device("cpu")
torch.as_tensor, torch.empty_like = as_tensor, empty_like
torch.cuda.set_device = set_device
torch.cuda.ExternalStream = lambda stream, place: stream
torch.cuda.set_stream = lambda stream: None
torch.cuda.Event = lambda: SimpleNamespace(record=lambda: None, synchronize=lambda: None)
torch.cuda.default_generators = defaultdict(torch.Generator)
pausing.PausingThread.pause = pause
nets.classify = classify
nets.main()
