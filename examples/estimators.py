"""A grid search and a clustering of scikit-learn's digits, where only one import has changed."""

import numpy as np
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from calipers.sklearn import KNeighborsClassifier, RadiusNeighborsTransformer

images, labels = load_digits(return_X_y=True)
train, test = slice(0, None, 2), slice(1, None, 2)

grid = {"n_neighbors": [1, 3, 5], "p": [1, 2]}
search = GridSearchCV(KNeighborsClassifier(weights="distance"), grid, cv=3)
search.fit(images[train], labels[train])
print(f"{search.best_params_} labels {search.score(images[test], labels[test]):.1%} rightly")

original = neighbors.KNeighborsClassifier(**search.best_params_).fit(images[train], labels[train])
ours, theirs = (model.kneighbors(images[test])[0] for model in (search.best_estimator_, original))
np.testing.assert_allclose(ours, theirs)

# An estimator that Calipers does not have can still take its graph.
clustering = make_pipeline(
    RadiusNeighborsTransformer(radius=20.5), DBSCAN(20.5, metric="precomputed")
)
clusters = clustering.fit_predict(images)
assert np.array_equal(clusters, DBSCAN(20.5).fit_predict(images))
print(f"DBSCAN finds {clusters.max() + 1} clusters, the same as with its own search")
