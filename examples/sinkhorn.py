"""Moves one cloud onto another by descending their debiased Sinkhorn divergence, in PyTorch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

import calipers


def sinkhorn_divergence(
    x: Tensor,
    y: Tensor,
    eps: float,
    steps: int,
    logsumexp: Callable[..., Tensor] = calipers.logsumexp,
) -> Tensor:
    """For equal masses and the squared distance. It is 0 only for equal clouds."""

    def softmin(points: Tensor, others: Tensor, potential: Tensor) -> Tensor:
        bias = potential / eps - math.log(len(others))
        return -eps * logsumexp(points, others.detach(), bias, scale=1 / eps)

    f, own_f = x.new_zeros(2, len(x))
    g, own_g = y.new_zeros(2, len(y))
    with torch.no_grad():
        for _ in range(steps):
            f = softmin(x, y, g)
            g = softmin(y, x, f)
            own_f = (own_f + softmin(x, x, own_f)) / 2
            own_g = (own_g + softmin(y, y, own_g)) / 2
    # Once the potentials have converged, only one more step needs a gradient.
    of_x = softmin(x, y, g) - softmin(x, x, own_f)
    of_y = softmin(y, x, f) - softmin(y, y, own_g)
    return of_x.mean() + of_y.mean()


def main() -> None:
    torch.manual_seed(0)
    angles = 2 * math.pi * torch.rand(1500)
    ring = torch.stack([angles.cos(), angles.sin()], 1)
    cloud = (0.2 * torch.randn(1500, 2) + 0.5).requires_grad_()
    for step in range(8):
        loss = sinkhorn_divergence(cloud, ring, eps=0.05, steps=30)
        (gradient,) = torch.autograd.grad(loss, cloud)
        cloud.data -= len(cloud) / 2 * gradient
        print(f"step {step}: divergence {loss.item():.5f}")


if __name__ == "__main__":
    main()
