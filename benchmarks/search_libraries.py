"""The searches of Faiss, scikit-learn and the k-d trees, each as a user would make it fastest."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import faiss
import napf
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import torch
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from .distances import Workload
from .searches import Query, Search

# From this many points on, Faiss may split them among its threads. It then ignores its threshold
# and its fused kernels, which can cost 20 times. Blocks as large as the points prevent that.
FAISS_SPLIT_POINTS = 10000
FAISS_BLOCK = (
    faiss.cvar.distance_compute_blas_query_bs,
    faiss.cvar.distance_compute_blas_database_bs,
)
FAISS_MOST_BLOCK_PAIRS = 2**24
# With more columns, a tree visits nearly all its leaves.
MOST_TREE_COLUMNS = 16


def _array(points: Tensor) -> NDArray[Any]:
    return np.ascontiguousarray(points.numpy())


def _set_faiss(by_product: bool, block: tuple[int, int]) -> None:
    faiss.cvar.distance_compute_blas_threshold = 0 if by_product else 2**31 - 1
    faiss.cvar.distance_compute_blas_query_bs = block[0]
    faiss.cvar.distance_compute_blas_database_bs = block[1]


def _faiss_routes(work: Workload) -> Iterator[tuple[str, Callable[[], None]]]:
    yield "Faiss", partial(_set_faiss, True, FAISS_BLOCK)
    if work.p != 2:
        return
    points = (work.y or work.x)[-2]
    unsplit = (max(1, FAISS_MOST_BLOCK_PAIRS // points), points)
    yield "Faiss direct", partial(_set_faiss, False, unsplit)
    if points >= FAISS_SPLIT_POINTS:
        yield "Faiss unsplit", partial(_set_faiss, True, unsplit)


def _with_faiss(work: Workload, y: Tensor, k: int) -> Query:
    def rows(points: Tensor) -> NDArray[Any]:
        if work.metric != "cosine":
            return _array(points)
        unit = points.numpy().copy()
        faiss.normalize_L2(unit)
        return unit

    minkowski = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2}[int(work.p)]
    metric = minkowski if work.metric == "minkowski" else faiss.METRIC_INNER_PRODUCT
    points = rows(y)
    return lambda x: faiss.knn(rows(x), points, k, metric)[1]


def _with_scikit_learn(work: Workload, algorithm: str, y: Tensor, k: int) -> Query:
    # Brute force has its threads from OpenMP or BLAS already.
    jobs = None if algorithm == "brute" else torch.get_num_threads()
    index = NearestNeighbors(
        n_neighbors=k, algorithm=algorithm, metric=work.metric, p=work.p, n_jobs=jobs
    ).fit(_array(y))
    return lambda x: index.kneighbors(_array(x))[1]


def _with_pykdtree(y: Tensor, k: int) -> Query:
    tree = pykdtree.kdtree.KDTree(_array(y))
    return lambda x: tree.query(_array(x), k)[1]


def _with_napf(work: Workload, y: Tensor, k: int) -> Query:
    tree = napf.KDT(_array(y), int(work.p), nthread=torch.get_num_threads())
    return lambda x: tree.knn_search(_array(x), k)[1]


def _with_scipy(work: Workload, y: Tensor, k: int) -> Query:
    # Splitting at midpoints builds faster than at medians, and searches as fast.
    tree = scipy.spatial.cKDTree(_array(y), balanced_tree=False)
    return lambda x: tree.query(_array(x), k, p=work.p, workers=torch.get_num_threads())[1]


def suited_to(work: Workload) -> Iterator[Search]:
    if work.metric == "minkowski" and work.x[-1] <= MOST_TREE_COLUMNS:
        if work.p == 2:
            yield Search("pykdtree", _with_pykdtree)
        yield Search("napf", partial(_with_napf, work))
        yield Search("cKDTree", partial(_with_scipy, work))
        yield Search("scikit-learn tree", partial(_with_scikit_learn, work, "kd_tree"))
    if work.dtype == torch.float32:
        for name, switch in _faiss_routes(work):
            yield Search(name, partial(_with_faiss, work), switch)
    if work.metric != "inner_product":
        yield Search("scikit-learn", partial(_with_scikit_learn, work, "brute"))
