"""The same PyTorch code on scikit-learn's digits, with the plug-in off and on.

It classifies the digits by their nearest neighbour, and embeds them in the plane by gradient
descent on `torch.cdist`. The error is that of the worst distance, against float64.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from sklearn.datasets import load_digits
from torch import Tensor

import calipers

STEPS = 60


@dataclass
class Outcome:
    seconds: float
    error: float
    summary: str


def worst_error(points: Tensor, p: float) -> float:
    """Relative; absolute where the true distance is 0."""
    got = torch.cdist(points, points, p)
    calipers.disable()
    wide = points.double()
    exact = torch.cdist(wide, wide, p, compute_mode="donot_use_mm_for_euclid_dist")
    return float(((got - exact).abs() / exact.masked_fill(exact == 0, 1)).max())


def classify(images: Tensor, labels: Tensor, p: float) -> Outcome:
    """Gives each image the label of the nearest other one. Only the distances are timed."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        distances = torch.cdist(images, images, p)
        times.append(time.perf_counter() - start)
    nearest = distances.fill_diagonal_(torch.inf).argmin(1)
    right = (labels[nearest] == labels).float().mean()
    return Outcome(min(times), worst_error(images, p), f"{right:.1%} right")


def embed(images: Tensor) -> Outcome:
    """Moves points in the plane until their distances match those of the images."""
    target = torch.cdist(images, images)
    plane = torch.randn(len(images), 2, generator=torch.Generator().manual_seed(0))
    optimiser = torch.optim.Adam([plane.requires_grad_()], lr=0.3)
    start = time.perf_counter()
    for _ in range(STEPS):
        optimiser.zero_grad()
        stress = torch.nn.functional.mse_loss(torch.cdist(plane, plane), target)
        stress.backward()
        optimiser.step()
    seconds = time.perf_counter() - start
    return Outcome(seconds, worst_error(plane.detach(), 2), f"stress {stress.item():.3f}")


def main() -> None:
    digits = load_digits()
    images = torch.tensor(digits.data / 16, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    tasks: dict[str, Callable[[], Outcome]] = {
        "nearest neighbour, p=2": partial(classify, images, labels, 2),
        "  on a background of 1000": partial(classify, images + 1000, labels, 2),
        "nearest neighbour, p=1": partial(classify, images, labels, 1),
        "nearest neighbour, p=3": partial(classify, images, labels, 3),
        f"embedding, {STEPS} steps": partial(embed, images),
    }
    calipers.enable()
    print(f"{len(images)} digits of {images.shape[1]} pixels\n")
    print(f"{'':26}{'stock PyTorch':^38}|{'with calipers.enable()':^38}|")
    print(f"{'':26}" + f"{'time':>11}{'error':>10}{'result':>16} |" * 2 + " speed-up")
    for name, task in tasks.items():
        outcomes = []
        for switch in (calipers.disable, calipers.enable):
            switch()
            outcomes.append(task())
        cells = (f"{o.seconds * 1e3:8.1f} ms{o.error:10.0e}{o.summary:>16} |" for o in outcomes)
        print(f"{name:26}{''.join(cells)} {outcomes[0].seconds / outcomes[1].seconds:.1f}x")


if __name__ == "__main__":
    main()
