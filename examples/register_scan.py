"""Aligns two scans of one landscape by iterating closest points (ICP).

The fixed scan goes into an Index once, and each step searches it for a sample of the moving scan.
"""

import numpy as np
from numpy.typing import NDArray

import calipers

Points = NDArray[np.float64]
rng = np.random.default_rng(0)


def scan(count: int, reach: float) -> Points:
    """Noisy points on hills. They thin out with their distance from the scanner."""
    angle, distance = rng.uniform(0, 2 * np.pi, count), rng.uniform(0, reach, count)
    east, north = distance * np.cos(angle), distance * np.sin(angle)
    height = np.sin(east) * np.cos(0.7 * north) + 0.3 * np.sin(2 * north + east)
    points: Points = np.stack([east, north, height], 1) + rng.normal(0, 0.002, (count, 3))
    return points


def best_motion(moving: Points, fixed: Points) -> tuple[Points, Points]:
    """The rotation and shift for which `moving @ rotation + shift` is closest to `fixed`."""
    left, _, right = np.linalg.svd((moving - moving.mean(0)).T @ (fixed - fixed.mean(0)))
    rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    return rotation, fixed.mean(0) - moving.mean(0) @ rotation


fixed, truth = scan(100000, 8), scan(20000, 6)
cos, sin = np.cos(0.15), np.sin(0.15)
moving = truth @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + [0.3, -0.2, 0.1]

index = calipers.Index(fixed)
# Farthest points cover the scan evenly, where a random sample would crowd around the scanner.
sample = moving[calipers.farthest_points(moving, 1000)]
rotation, shift = np.eye(3), np.zeros(3)
for step in range(101):
    if step % 25 == 0:
        error = np.linalg.norm(moving @ rotation + shift - truth, axis=1).mean()
        print(f"step {step:3}: error {error:.4f}")
    nearest = index.knn(sample @ rotation + shift, 1).indices[:, 0]
    rotation, shift = best_motion(sample, fixed[nearest])
