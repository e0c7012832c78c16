"""The precision of large matrix products."""

from torch import Tensor
from torch.nn import functional as F


def rounded_up(count: int) -> int:
    """One of a few sizes, at most an eighth larger, since oneDNN builds a kernel for each shape."""
    step = max(32, 1 << max(0, count.bit_length() - 4))
    return -(-count // step) * step


def project(rows: Tensor, weight: Tensor, bfloat16: bool) -> Tensor:
    """`rows @ weight.T`, in the precision of the inputs whatever that of the product."""
    if not bfloat16:
        return F.linear(rows, weight)
    grown = F.pad(rows.bfloat16(), (0, 0, 0, rounded_up(len(rows)) - len(rows)))
    return F.linear(grown, weight.bfloat16())[: len(rows)].to(rows.dtype)
