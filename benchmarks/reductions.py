"""Kernel sums and logsumexp, alone and in the two examples, against KeOps and torch in blocks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from examples.gaussian_process import predict
from examples.sinkhorn import sinkhorn_divergence

from .distances import CHECKED_ROWS, Workload
from .harness import Case, Contender
from .interfaces import LOGSUMEXP, TORCH, Interface
from .neighbours import cloud

BLOCK_ROWS = 40
LONG_ROW_COLUMNS = 32

# Each takes (kind, x, y, values, scale). The values of logsumexp have one column.
Reduce = Callable[[str, Tensor, Tensor, Tensor, float], Tensor]


def with_calipers(kind: Any, x: Tensor, y: Tensor, values: Tensor, scale: float) -> Any:
    return TORCH.reduce(kind, x, y, values, scale)().reshape(len(x), -1)


def with_keops(kind: str, x: Tensor, y: Tensor, values: Tensor, scale: float) -> Any:
    import pykeops  # It compiles a part of itself on import.
    from pykeops.torch import LazyTensor

    pykeops.set_verbose(False)
    stretch = math.sqrt(scale) if kind == LOGSUMEXP else 1 / scale
    squares = LazyTensor(stretch * x[:, None]).sqdist(LazyTensor(stretch * y[None]))
    if kind == LOGSUMEXP:
        return (LazyTensor(values[None].contiguous()) - squares).logsumexp(1)
    return ((-squares / 2).exp() if kind == "gaussian" else (-squares.sqrt()).exp()) @ values


class _InBlocks(torch.autograd.Function):
    """Stock's unguarded products, in one reused buffer, with the gradients written out by hand."""

    @staticmethod
    def exponents(
        kind: str, x: Tensor, y: Tensor, values: Tensor, scale: float, block_rows: int
    ) -> Iterator[Any]:
        rate = scale if kind == LOGSUMEXP else (0.5 if kind == "gaussian" else 1) / scale**2
        offsets = -rate * y.square().sum(1) + (values[:, 0] if kind == LOGSUMEXP else 0)
        left = torch.cat([x, -rate * x.square().sum(1, True), x.new_ones(len(x), 1)], 1)
        right = torch.cat([2 * rate * y, y.new_ones(len(y), 1), offsets[:, None]], 1).T.contiguous()
        buffer = x.new_empty(block_rows, len(y))
        for first in range(0, len(x), block_rows):
            rows = slice(first, first + block_rows)
            block = torch.mm(left[rows], right, out=buffer[: len(left[rows])])
            yield (
                rows,
                block.neg_().clamp_min_(1e-12).sqrt_().neg_() if kind == "laplace" else block,
            )

    @staticmethod
    def forward(
        ctx: Any, kind: str, x: Tensor, y: Tensor, values: Tensor, scale: float, block_rows: int
    ) -> Tensor:
        out = x.new_empty(len(x), values.shape[1])
        # The exponential is many times slower where it underflows.
        for rows, block in _InBlocks.exponents(kind, x, y, values, scale, block_rows):
            if kind == LOGSUMEXP:
                peak = block.amax(1, True)
                out[rows] = block.sub_(peak).clamp_min_(-60).exp_().sum(1, True).log_() + peak
            else:
                out[rows] = block.clamp_min_(-60).exp_() @ values
        ctx.save_for_backward(x, y, values, out)
        ctx.options = kind, scale, block_rows
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, y, values, out = ctx.saved_tensors
        (kind, scale, block_rows), (grad,) = ctx.options, grads
        of_x, of_y = x.new_empty(len(x), x.shape[1] + 1), y.new_zeros(len(y), y.shape[1] + 1)
        of_values, products = torch.zeros_like(values), x.new_empty(block_rows, len(y))
        wide_x, wide_y = (torch.nn.functional.pad(points, (0, 1), value=1) for points in (x, y))
        for rows, block in _InBlocks.exponents(kind, x, y, values, scale, block_rows):
            (block.sub_(out[rows]) if kind == LOGSUMEXP else block).clamp_min_(-60).exp_()
            if ctx.needs_input_grad[3]:
                of_values.addmm_(block.T, grad[rows])
            if kind == LOGSUMEXP:
                block.mul_(grad[rows])
            else:
                block.mul_(torch.mm(grad[rows], values.T, out=products[: len(block)]))
            of_x[rows] = block @ wide_y
            if ctx.needs_input_grad[2]:
                of_y.addmm_(block.T, wide_x[rows])
        rate = 2 * scale if kind == LOGSUMEXP else 1 / scale**2
        pulls = (rate * (sums[:, :-1] - sums[:, -1:] * own) for sums, own in ((of_x, x), (of_y, y)))
        return None, *pulls, of_values, None, None


def in_blocks(
    pairs: int | None, kind: str, x: Tensor, y: Tensor, values: Tensor, scale: float
) -> Any:
    """A block has about so many pairs, or else BLOCK_ROWS rows."""
    rows = BLOCK_ROWS if pairs is None else min(len(x), max(1, pairs // len(y)))
    return _InBlocks.apply(kind, x, y, values, scale, rows)


PEERS: dict[str, dict[str, Reduce]] = {
    "cpu": {
        "KeOps": with_keops,
        "torch in blocks": partial(in_blocks, None),
        "torch in blocks of 2^18": partial(in_blocks, 2**18),
    },
    # Small blocks stay in the L2 cache, and large ones take fewer launches.
    "cuda": {f"torch in blocks of 2^{bits}": partial(in_blocks, 2**bits) for bits in (23, 25, 28)},
}


def _case(
    name: str,
    job: Callable[[Reduce], Any],
    floor: float,
    exact: Callable[[], Any],
    device: str = "cpu",
) -> Case:
    def error(found: Any) -> float:
        reference = torch.as_tensor(exact())
        found = torch.as_tensor(found).detach()[: len(reference)].reshape(reference.shape)
        return float((found - reference).abs().max() / reference.abs().max())

    def contender(name: str, reduce: Reduce) -> Contender:
        return Contender(name, partial(job, reduce), own_threads=name == "KeOps")

    peers = [contender(*peer) for peer in PEERS[device].items()]
    return Case(name, contender("Calipers", with_calipers), peers, floor, error)


@dataclass(frozen=True)
class Sum:
    kind: str
    work: Workload
    scale: float
    width: int = 1
    narrow: bool = False

    def case(self, through: Interface = TORCH) -> Case:
        work = self.work
        x, y = work.points()
        values = torch.randn(len(y), self.width, generator=torch.Generator().manual_seed(1))
        inputs = [part.to(x).requires_grad_(work.backward) for part in (x, y, values)]

        def job(reduce: Reduce) -> Tensor:
            out = reduce(self.kind, inputs[0], inputs[1], inputs[2], self.scale)
            if work.backward:
                torch.autograd.grad(out, inputs, torch.ones_like(out))
            return out

        @cache
        def exact() -> Any:
            wide = (
                x[:CHECKED_ROWS].detach().double(),
                y.detach().double(),
                inputs[2].detach().double(),
            )
            return in_blocks(None, self.kind, *wide, self.scale)

        name = f"{self.kind}: {work.name.replace(', p=2', '')}, scale {self.scale:g}"
        name += f", {self.width} columns of v" * (self.width > 1)
        floor = 10 if self.narrow else 1.5 if work.x[-1] > LONG_ROW_COLUMNS else 2
        case = _case(name, job, floor, exact, work.device)
        if work.backward:
            return case
        call = through.reduce(self.kind, inputs[0], inputs[1], inputs[2], self.scale)
        return replace(case, ours=Contender("Calipers", call))


def sinkhorn_case(points: int) -> Case:
    x, y = cloud("uniform", points, points, apart=0.2).points()
    x.requires_grad_()

    def job(reduce: Reduce) -> Tensor:
        def logsumexp(a: Tensor, b: Tensor, bias: Tensor, scale: float) -> Tensor:
            return reduce(LOGSUMEXP, a, b, bias[:, None], scale)[:, 0]

        return torch.autograd.grad(sinkhorn_divergence(x, y, 0.05, 2, logsumexp), x)[0]

    name = f"Sinkhorn divergence and gradient: {points}x3, 2 steps"
    return _case(name, job, 2, cache(partial(job, with_calipers)))


def gaussian_process_case(points: int) -> Case:
    x, new = (part.numpy() for part in cloud("uniform", points, points).points())
    targets = np.sin(5 * x).sum(1)

    def job(reduce: Reduce) -> Any:
        def kernel_matmul(a: Any, b: Any, v: Any, lengthscale: float) -> Any:
            first, second, values = map(torch.from_numpy, (a, b, v[:, None]))
            return reduce("gaussian", first, second, values, lengthscale)[:, 0].numpy()

        return predict(x, targets, new, 0.1, 10, 1e-2, kernel_matmul)

    return _case(f"Gaussian process: {points}x3", job, 2, cache(partial(job, with_calipers)))


def _normal(rows: int, columns: int, **options: Any) -> Workload:
    return Workload((rows, columns), (rows, columns), **options)


SUMS = [
    *(
        Sum(LOGSUMEXP, _normal(8000, d, backward=b), 3 / d)
        for d in (3, 16, 128)
        for b in (False, True)
    ),
    *(
        Sum("gaussian", _normal(8000, d, backward=b), math.sqrt(d))
        for d in (3, 64)
        for b in (False, True)
    ),
    Sum("gaussian", _normal(8000, 8), 2, width=16),
    Sum("gaussian", _normal(8000, 3, dtype=torch.float64), 1),
    Sum("gaussian", Workload((8000, 16), None), 4),
    Sum("laplace", _normal(8000, 8), 2),
    Sum("gaussian", Workload((100, 16), (100000, 16)), 2),
    Sum("gaussian", cloud("surface", 30000, 30000), 0.02, narrow=True),
    Sum(LOGSUMEXP, cloud("uniform", 30000, 30000, backward=True), 2500, narrow=True),
]


def cases() -> Iterator[Case]:
    return map(Sum.case, SUMS)


def job_cases() -> Iterator[Case]:
    yield sinkhorn_case(20000)
    yield gaussian_process_case(20000)
