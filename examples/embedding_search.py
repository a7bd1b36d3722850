"""Keeps embeddings in an index, and finds the most similar ones, with a filter and without.

The embeddings are principal components of scikit-learn's digits. A model's vectors could take their
place.
"""

import pickle

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import calipers

pixels, labels = load_digits(return_X_y=True)
embeddings = PCA(32).fit_transform(pixels).astype(np.float32)
queries, stored, stored_labels = embeddings[:200], embeddings[200:], labels[200:]

index = calipers.Index(stored, metric="cosine")
index = pickle.loads(pickle.dumps(index))  # It can be saved, and loaded on any machine.
print(index)

distances, indices = index.knn(queries, 5)
exact = cdist(queries, stored, "cosine")
np.testing.assert_allclose(distances, np.sort(exact)[:, :5], rtol=1e-5)
alike = stored_labels[indices] == labels[:200, None]
print(f"{alike.mean():.1%} of the hits have the query's label")

sevens = stored_labels == 7
found = index.knn(queries[0], 3, mask=sevens)
assert found.indices.tolist() == np.where(sevens, exact[0], np.inf).argsort()[:3].tolist()
print(f"the sevens that are most like the first query: {found.indices}")
