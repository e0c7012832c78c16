"""The process-wide state that training borrows, and gives back."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FrameType

import torch

from textnn.runtime.errors import enough_memory

_training = threading.RLock()


@contextmanager
def torch_to_itself() -> Iterator[None]:
    """Threads train in turn, as they share torch's random numbers. A caller's own modes of torch are set aside."""
    with _training, torch.inference_mode(False), ExitStack() as stack, enough_memory():
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        for device in ("cpu", "cuda"):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the random numbers and flush denormals, on which dense Adam crawls over rarely used rows."""
    was_flushing = not torch.tensor(1e-39).mul(1.0).item()
    states = random_states(device)
    torch.set_flush_denormal(True)
    reseed(seed, device)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
        set_random_states(states, device)


def reseed(seed: int, device: torch.device) -> None:
    """Unlike `torch.manual_seed`, it leaves other GPUs alone."""
    states = {kind: torch.Generator(kind).manual_seed(seed).get_state() for kind in {"cpu", device.type}}
    set_random_states(states, device)


def random_states(device: torch.device) -> dict[str, torch.Tensor]:
    states = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        states[device.type] = torch.get_device_module(device).get_rng_state(device)
    return states


def set_random_states(states: dict[str, torch.Tensor], device: torch.device) -> None:
    torch.set_rng_state(states["cpu"])
    if device.type != "cpu" and device.type in states:
        torch.get_device_module(device).set_rng_state(states[device.type], device)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, to be obeyed between two steps. A second one is obeyed at once."""
    received: list[int] = []

    def collect(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) > 1:
            raise KeyboardInterrupt

    with _handled_by(collect):
        yield received


def default_signals() -> AbstractContextManager[None]:
    """Ctrl-C and SIGTERM end the process at once. A handler in Python can't run during a wait in C++."""
    return _handled_by(signal.SIG_DFL)


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, own in earlier.items():
            signal.signal(number, own)
