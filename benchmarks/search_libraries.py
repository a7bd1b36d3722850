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
# napf and SciPy start new threads for each call, which costs more than fewer queries do.
LEAST_THREADED_QUERIES = 256


def as_array(points: Tensor | NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(points if isinstance(points, np.ndarray) else points.numpy())


def threads_for(queries: Tensor | NDArray[Any]) -> int:
    return torch.get_num_threads() if len(queries) >= LEAST_THREADED_QUERIES else 1


def _set_faiss(by_product: bool, block: tuple[int, int]) -> None:
    faiss.cvar.distance_compute_blas_threshold = 0 if by_product else 2**31 - 1
    faiss.cvar.distance_compute_blas_query_bs = block[0]
    faiss.cvar.distance_compute_blas_database_bs = block[1]


def faiss_routes(work: Workload) -> Iterator[tuple[str, Callable[[], None]]]:
    yield "Faiss", partial(_set_faiss, True, FAISS_BLOCK)
    if work.p != 2:
        return
    points = (work.y or work.x)[-2]
    unsplit = (max(1, FAISS_MOST_BLOCK_PAIRS // points), points)
    yield "Faiss direct", partial(_set_faiss, False, unsplit)
    if points >= FAISS_SPLIT_POINTS:
        yield "Faiss unsplit", partial(_set_faiss, True, unsplit)


def faiss_rows(work: Workload, points: Tensor) -> NDArray[Any]:
    """Faiss knows the cosine only as the inner product of unit rows."""
    if work.metric != "cosine":
        return as_array(points)
    unit = as_array(points).copy()
    faiss.normalize_L2(unit)
    return unit


def faiss_metric(work: Workload) -> int:
    minkowski = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2}[int(work.p)]
    return int(minkowski if work.metric == "minkowski" else faiss.METRIC_INNER_PRODUCT)


def _with_faiss(work: Workload, y: Tensor, k: int) -> Query:
    points, metric = faiss_rows(work, y), faiss_metric(work)
    return lambda x: faiss.knn(faiss_rows(work, x), points, k, metric)[1]


def _with_scikit_learn(work: Workload, algorithm: str, y: Tensor, k: int) -> Query:
    # Brute force has its threads from OpenMP or BLAS already.
    jobs = None if algorithm == "brute" else torch.get_num_threads()
    index = NearestNeighbors(
        n_neighbors=k, algorithm=algorithm, metric=work.metric, p=work.p, n_jobs=jobs
    ).fit(as_array(y))
    return lambda x: index.kneighbors(as_array(x))[1]


def _with_pykdtree(y: Tensor, k: int) -> Query:
    tree = pykdtree.kdtree.KDTree(as_array(y))
    return lambda x: tree.query(as_array(x), k)[1]


def _with_napf(work: Workload, y: Tensor, k: int) -> Query:
    tree = napf.KDT(as_array(y), int(work.p), nthread=torch.get_num_threads())
    return lambda x: tree.knn_search(as_array(x), k, threads_for(x))[1]


def _with_scipy(work: Workload, y: Tensor, k: int) -> Query:
    # Splitting at midpoints builds faster than at medians, and searches as fast.
    tree = scipy.spatial.cKDTree(as_array(y), balanced_tree=False)
    return lambda x: tree.query(as_array(x), k, p=work.p, workers=threads_for(x))[1]


def suited_to(work: Workload) -> Iterator[Search]:
    if work.metric == "minkowski" and work.x[-1] <= MOST_TREE_COLUMNS:
        if work.p == 2:
            yield Search("pykdtree", _with_pykdtree)
        yield Search("napf", partial(_with_napf, work))
        yield Search("cKDTree", partial(_with_scipy, work))
        yield Search("scikit-learn tree", partial(_with_scikit_learn, work, "kd_tree"))
    if work.dtype == torch.float32:
        for name, switch in faiss_routes(work):
            yield Search(name, partial(_with_faiss, work), switch)
    if work.metric != "inner_product":
        yield Search("scikit-learn", partial(_with_scikit_learn, work, "brute"))
