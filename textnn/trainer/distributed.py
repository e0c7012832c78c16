"""The processes that train one run together. Rank 0 leads: it alone validates, speaks and writes."""

import json
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor
from torch import distributed as dist

from textnn.ops.bags import distinct, on
from textnn.ops.devices import choose_device
from textnn.ops.table import Tape
from textnn.runtime.errors import RankLost, TextnnError
from textnn.runtime.progress import counted
from textnn.runtime.ragged import Array
from textnn.trainer.optimizer import Optimizer
from textnn.trainer.process import default_signals, reseed
from textnn.trainer.tasks import Task

_PATIENCE = timedelta(hours=3)  # a rank may have to wait while another encodes a corpus or validates


@dataclass(frozen=True)
class Ranks:
    """Every rank must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, array: Array) -> Array:
        """(ranks, length): every rank's array. They must be of one length and type."""
        if self.size == 1 or not len(array):
            return array[None].repeat(self.size, axis=0)
        gathered = np.empty((self.size, len(array)), array.dtype)
        with _connected():
            dist.all_gather(list(torch.from_numpy(gathered)), torch.from_numpy(array))
        return gathered

    def values(self, value: Any) -> list[Any]:
        """Every rank's value. They travel as JSON, so no rank runs what another sends."""
        if self.size == 1:
            return [value]
        text = json.dumps(value).encode()
        padded = bytearray(text.ljust(self.gather(np.array([len(text)])).max()))
        return [json.loads(row.tobytes()) for row in self.gather(np.frombuffer(padded, np.uint8))]

    def broadcast(self, value: Any) -> Any:
        """The value that the leader gives. What the others give is not used."""
        return self.values(value if self.leads else None)[0]

    def clock_and_signal(self, seconds: float, signals: list[int]) -> tuple[float, int]:
        """The leader's time, and a signal that any rank has had or 0, so that all stop at the same step."""
        heard = self.gather(np.array([seconds, signals[0] if signals else 0]))
        return float(heard[0, 0]), int(heard[:, 1].max())

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum over the ranks, the same on each to the last bit. The tensor may be overwritten."""
        sent = tensor if tensor.is_cuda else tensor.cpu()
        with _connected():
            dist.all_reduce(sent)
        return sent.to(tensor.device)

    def copy_leaders(self, tensors: Iterable[Tensor]) -> None:
        if self.size == 1:
            return
        for tensor in tensors:
            sent = (tensor if tensor.is_cuda else tensor.cpu()).contiguous()
            with _connected():
                dist.broadcast(sent, 0)
            tensor.copy_(sent)


ALONE = Ranks()


@torch.enable_grad()
def backward(
    task: Task, examples: Array, tape: Tape, optimizer: Optimizer, ranks: Ranks, seed: int, step: int
) -> tuple[Tensor, int]:
    """Leaves the gradients of the batch's mean loss. It gives that loss, and the bytes that this rank sent.

    Each of several ranks takes a slice of the batch. Its random numbers follow from the step, so none need be saved.
    """
    own = examples[ranks.rank :: ranks.size]
    if ranks.size > 1:
        device = next(task.model.parameters()).device
        reseed(int(np.random.SeedSequence([seed, step, ranks.rank]).generate_state(1)[0]), device)
    loss, terms = task.loss(own if len(own) else examples[:1], tape)
    loss.backward()
    return (loss, 0) if ranks.size == 1 else _exchange(ranks, optimizer, tape, loss, terms if len(own) else 0)


def _exchange(ranks: Ranks, optimizer: Optimizer, tape: Tape, loss: Tensor, terms: int) -> tuple[Tensor, int]:
    """Replace the gradients with the whole batch's. `loss` is this rank's mean over so many `terms`.

    Of a sparse table, only the rows that some rank read are sent: PyTorch's DDP wrapper can't see those rows.
    Returns the batch's mean loss, and the bytes that each rank sends, as it would in a ring.
    """
    sparse = {name: table for name, table in optimizer.tables.items() if table in optimizer.sparse}
    dense = [parameter for name, parameter in optimizer.parameters.items() if name not in sparse]
    own_ids = [tape.leaves[table][0] for table in sparse.values()]
    header = ranks.gather(np.array([terms, *map(len, own_ids)]))
    all_ids, id_bytes = _unions(ranks, own_ids, header[:, 1:])

    pieces = [loss.detach(), *map(_gradient, dense)]
    for table, own, ids in zip(sparse.values(), own_ids, all_ids, strict=True):
        rows = _gradient(tape.leaves[table][1])
        pieces.append(rows.new_zeros(len(ids), rows.shape[1]).index_copy_(0, on(rows, ids.searchsorted(own)), rows))
    flat = ranks.sum(torch.cat([piece.flatten() for piece in pieces]).mul_(terms / header[:, 0].sum()))
    sums = [part.view_as(piece) for part, piece in zip(flat.split([p.numel() for p in pieces]), pieces, strict=True)]

    leaves = [table.gather(ids, tape)[0] for table, ids in zip(sparse.values(), all_ids, strict=True)]
    for tensor, grad in zip([*dense, *leaves], sums[1:], strict=True):
        tensor.grad = grad
    others = ranks.size - 1
    return sums[0].clone(), others * id_bytes + 2 * others * flat.nbytes // ranks.size


def _unions(ranks: Ranks, own_ids: list[Array], counts: Array) -> tuple[list[Array], int]:
    """For each table, the rows that any rank read; and the bytes of one rank's message. `counts` is (ranks, tables)."""
    message = np.zeros(counts.sum(axis=1).max(), np.int32)
    message[: counts[ranks.rank].sum()] = np.concatenate([message[:0], *own_ids])
    by_rank = [np.split(row, ends)[:-1] for row, ends in zip(ranks.gather(message), counts.cumsum(axis=1), strict=True)]
    return [distinct(np.concatenate(ids))[0] for ids in zip(*by_rank, strict=True)], message.nbytes


def _gradient(tensor: Tensor) -> Tensor:
    return torch.zeros_like(tensor) if tensor.grad is None else tensor.grad


@contextmanager
def joined(device: str) -> Iterator[Ranks]:
    """Join the process group that torchrun describes in the environment."""
    backend = "gloo"
    if choose_device(device).type == "cuda":  # ids and other messages of the host go by gloo, as all do on Windows
        backend = "cpu:gloo,cuda:nccl" if dist.is_nccl_available() else "gloo"
        _take_own_gpu()
    with _connected(), default_signals():
        store, rank, size = next(dist.rendezvous("env://"))
        # torchrun's store outlives a restart, so each group needs keys of its own, or it would dial dead ranks.
        own = dist.PrefixStore(f"textnn/{store.add('textnn/groups', 0)}", store)
        _choose_interface(own, rank, size)
        dist.init_process_group(backend, store=own, rank=rank, world_size=size, timeout=_PATIENCE)
        if rank == 0:
            store.add("textnn/groups", 1)
    try:
        yield Ranks(rank, size)
    finally:
        dist.destroy_process_group()


def _take_own_gpu() -> None:
    """NCCL refuses two ranks on one GPU, with an error that looks like a lost connection."""
    gpus, ranks = torch.cuda.device_count(), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if ranks > gpus:
        raise TextnnError(
            f"{ranks} ranks were started on a machine with {counted(gpus, 'GPU')}. "
            f"Start one for each GPU with --nproc-per-node {gpus}, or add train.device=cpu."
        )
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % gpus)  # a scheduler may show each rank only its own


def _choose_interface(store: dist.Store, rank: int, size: int) -> None:
    """Gloo listens at the address of the host's name. Where that is loopback, as on Debian, no other machine can call.

    So it gets the interface that leads to the leader, whose own name for itself may be loopback too.
    """
    store.set(f"leader/{rank}", _outer_address(os.environ["MASTER_ADDR"]))
    leader = next(filter(None, (store.get(f"leader/{other}").decode() for other in range(size))), None)
    if leader is None or _outer_address(socket.gethostname()):
        return
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((leader, int(os.environ["MASTER_PORT"])))  # finds the route, and sends nothing
        for name, addresses in psutil.net_if_addrs().items():
            if any(own.address == probe.getsockname()[0] for own in addresses):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", name)


def _outer_address(host: str) -> str:
    """Empty if it is loopback, or unknown."""
    with suppress(OSError):
        if not (address := socket.gethostbyname(host)).startswith("127."):
            return address
    return ""


@contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].rpartition("] ")[2].partition(". ")[0][:200]
        raise RankLost(
            f"another rank has stopped or can't be reached ({cause}). Mend any mistake that its output names, "
            "then start all the ranks again with --resume."
        ) from None
