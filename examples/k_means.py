"""k-means on scikit-learn's digits, in NumPy. The assignment step is one `knn` call."""

import numpy as np
from sklearn.datasets import load_digits

import calipers

CLUSTERS = 20

images, labels = load_digits(return_X_y=True)
centres = np.random.default_rng(0).choice(images, CLUSTERS, replace=False)
for step in range(100):
    squares, nearest = calipers.knn(images, centres, 1, metric="sqeuclidean")
    members = nearest == np.arange(CLUSTERS)
    moved = members.T @ images / members.sum(0).clip(1)[:, None]
    if np.array_equal(moved, centres):
        print(f"converged after {step} steps, with inertia {squares.sum():.0f}")
        break
    centres = moved

votes = members.T.astype(int) @ (labels[:, None] == np.arange(10))
print(f"{votes.max(1).sum() / len(labels):.1%} of the digits have their cluster's commonest label")
