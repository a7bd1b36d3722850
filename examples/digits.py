"""A tour of Calipers on scikit-learn's 1797 handwritten digits, which come from the UCI repository.

It runs the same PyTorch code with the plug-in off and on, then a search, and then a fused
reduction. Each is checked against SciPy in float64, and the results are drawn in one picture.
"""

import argparse
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits
from torch import Tensor

import calipers

STEPS = 60
NEIGHBOURS = 7
BANDWIDTH = 0.5
SIDE = 8  # An image has so many rows and columns of pixels.


@dataclass
class Outcome:
    seconds: float
    points: Tensor
    distances: Tensor  # Those of the points, from `torch.cdist`.
    summary: str


def exact_distances(points: Tensor, p: float = 2) -> Tensor:
    return torch.from_numpy(squareform(pdist(points.double().numpy(), "minkowski", p=p)))


def worst_error(got: Tensor, exact: Tensor) -> float:
    """Relative; absolute where the true value is 0."""
    return float(((got - exact) / exact.masked_fill(exact == 0, 1)).abs().max())


def classify(images: Tensor, labels: Tensor, p: float) -> Outcome:
    """Gives each image the label of the nearest other one. Only the distances are timed."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        distances = torch.cdist(images, images, p)
        times.append(time.perf_counter() - start)
    nearest = distances.clone().fill_diagonal_(torch.inf).argmin(1)
    right = (labels[nearest] == labels).float().mean()
    return Outcome(min(times), images, distances, f"{right:.1%} right")


def embed(images: Tensor, p: float) -> Outcome:
    """Moves points in the plane until their distances match those of the images."""
    target = torch.cdist(images, images, p)
    plane = torch.randn(len(images), 2, generator=torch.Generator().manual_seed(0))
    optimiser = torch.optim.Adam([plane.requires_grad_()], lr=0.3)
    start = time.perf_counter()
    for _ in range(STEPS):
        optimiser.zero_grad()
        stress = torch.nn.functional.mse_loss(torch.cdist(plane, plane, p), target)
        stress.backward()
        optimiser.step()
    seconds = time.perf_counter() - start
    plane = plane.detach()
    return Outcome(seconds, plane, torch.cdist(plane, plane, p), f"stress {stress.item():.3f}")


def compare(name: str, task: Callable[[float], Outcome], p: float) -> Outcome:
    """Prints a row of the table, and gives the outcome with the plug-in."""
    stock = task(p)
    with calipers.enabled():
        ours = task(p)
    errors = [worst_error(o.distances, exact_distances(o.points, p)) for o in (stock, ours)]
    assert errors[1] < 1e-5
    print(f"{name:26}", end="")
    for outcome, error in zip((stock, ours), errors, strict=True):
        print(f"{outcome.seconds * 1e3:8.1f} ms{error:10.0e}{outcome.summary:>16} |", end="")
    print(f" {stock.seconds / ours.seconds:.1f}x")
    return ours


def show_plugin(images: Tensor, labels: Tensor) -> Tensor:
    """Gives the digits' places in the plane."""
    print("1. Unchanged PyTorch code. The error is that of the worst distance.\n")
    print(f"{'':26}{'stock PyTorch':^38}|{'with calipers.enable()':^38}|")
    print(f"{'':26}" + f"{'time':>11}{'error':>10}{'result':>16} |" * 2 + " speed-up")
    compare("nearest neighbour, p=2", partial(classify, images, labels), 2)
    compare("  on a background of 1000", partial(classify, images + 1000, labels), 2)
    compare("nearest neighbour, p=1", partial(classify, images, labels), 1)
    compare("nearest neighbour, p=3", partial(classify, images, labels), 3)
    return compare(f"embedding, {STEPS} steps", partial(embed, images), 2).points


def show_search(images: Tensor, labels: Tensor) -> Tensor:
    """Gives the indices of each digit's neighbours."""
    distances, indices = calipers.knn(images, k=NEIGHBOURS, exclude_self=True)
    exact = exact_distances(images).fill_diagonal_(torch.inf).sort(stable=True)
    assert torch.equal(indices, exact.indices[:, :NEIGHBOURS])
    error = worst_error(distances, exact.values[:, :NEIGHBOURS])
    assert error < 1e-5
    right = (labels[indices].mode(1).values == labels).float().mean()
    print(f"\n2. A search: calipers.knn finds each digit's {NEIGHBOURS} nearest, without a matrix.")
    print(
        f"   All {indices.numel()} are those of SciPy's sorted matrix, off by {error:.0e} at most."
    )
    print(f"   Their vote labels {right:.1%} of the digits rightly.")
    return indices


def show_reduction(images: Tensor) -> Tensor:
    """Gives the logarithm of each digit's kernel density, up to a constant."""
    scale = 0.5 / BANDWIDTH**2
    # Each half is judged by the other, so that no digit meets itself.
    first, second = images[::2], images[1::2]
    densities = torch.empty(len(images))
    densities[::2] = calipers.logsumexp(first, second, scale=scale)
    densities[1::2] = calipers.logsumexp(second, first, scale=scale)

    exponents = -scale * exact_distances(images).square()
    exponents[::2, ::2] = exponents[1::2, 1::2] = -math.inf
    exact = torch.from_numpy(special.logsumexp(exponents.numpy(), axis=1))
    torch.testing.assert_close(densities.double(), exact, rtol=1e-5, atol=1e-5)
    error = (densities - exact).abs().max()
    print(
        "\n3. A fused reduction: calipers.logsumexp gives each digit's density, without a matrix."
    )
    print(f"   The logarithms run from {densities.min():.1f} to {densities.max():.1f}, ", end="")
    print(f"and differ from SciPy's by {error:.0e} at most.")
    return densities


def draw_digits(axes: Axes, grid: Tensor, title: str, caption: str) -> None:
    """`grid` is (rows, columns, pixels)."""
    framed = torch.nn.functional.pad(grid.unflatten(2, (SIDE, SIDE)), (1, 1, 1, 1))
    axes.imshow(framed.transpose(1, 2).flatten(2).flatten(0, 1).numpy(), cmap="gray_r")
    axes.set(title=title, xlabel=caption, xticks=[], yticks=[], frame_on=False)


def draw(
    images: Tensor, labels: Tensor, plane: Tensor, neighbours: Tensor, densities: Tensor
) -> Figure:
    figure = Figure((13, 5), layout="constrained")
    left, middle, right = figure.subplots(1, 3, width_ratios=(5, 3, 3))
    dots = left.scatter(*plane.T.numpy(), c=labels.numpy(), s=8, cmap="tab10", vmin=-0.5, vmax=9.5)
    left.legend(*dots.legend_elements(num=None), loc="center left", bbox_to_anchor=(1, 0.5))
    left.set(title="torch.cdist under calipers.enable()", xticks=[], yticks=[])
    left.set_xlabel("The digits in a plane, at about their distances")

    of_each = [(labels == digit).nonzero()[:, 0] for digit in range(10)]
    queries = torch.stack([members[0] for members in of_each])
    found = images[torch.column_stack([queries, neighbours[queries]])]
    draw_digits(middle, found, "calipers.knn", f"A query, and its {NEIGHBOURS} nearest")
    middle.axvline(SIDE + 1.5, color="tab:orange")

    ranked = [members[densities[members].argsort(descending=True)] for members in of_each]
    ends = images[torch.stack([torch.cat([order[:4], order[-4:]]) for order in ranked])]
    draw_digits(right, ends, "calipers.logsumexp", "The 4 most typical, and the 4 oddest")
    right.axvline(4 * (SIDE + 2) - 0.5, color="tab:orange")
    return figure


def tour(picture: Path, count: int | None = None) -> None:
    """Takes the first `count` digits, or all."""
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels[:count] / 16).float(), torch.tensor(digits[:count])
    print(f"{len(images)} digits of {images.shape[1]} pixels\n")
    results = show_plugin(images, labels), show_search(images, labels), show_reduction(images)
    picture.parent.mkdir(parents=True, exist_ok=True)
    draw(images, labels, *results).savefig(picture, dpi=100)
    print(f"\nThe picture is in {picture}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("build/demo.png"))
    tour(parser.parse_args().picture)
