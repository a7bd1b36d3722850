"""Distances and neighbours of NumPy arrays. It needs nothing but NumPy."""

import numpy as np

import calipers

# Sensors within a few metres of each other, in map coordinates that are far from the origin.
sensors = (np.random.default_rng(0).normal(size=(500, 3)) + 20_000).astype(np.float32)

distances = calipers.cdist(sensors)
exact = np.linalg.norm(sensors[:, None].astype(np.float64) - sensors, axis=-1)
np.testing.assert_allclose(distances, exact, rtol=1e-5)
print(f"{distances.size} distances, none off by more than {np.abs(distances - exact).max():.1e} m")

nearest = calipers.knn(sensors, None, 3, exclude_self=True)
np.testing.assert_allclose(nearest.distances, np.sort(exact)[:, 1:4], rtol=1e-5)
print(f"the nearest to sensor 0 are {nearest.indices[0]}, at {nearest.distances[0]} m")
