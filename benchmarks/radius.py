"""Radius search, build included. The peers need not sort their lists, which ours are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import faiss
import napf
import numpy as np
import scipy.spatial
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from .distances import Workload
from .harness import Case, Contender
from .interfaces import TORCH, Interface
from .neighbours import cloud, exact_scores
from .search_libraries import MOST_TREE_COLUMNS, as_array, faiss_metric, faiss_routes, faiss_rows
from .searches import Query, Search

FLOOR = 3
SAMPLED_QUERIES = 64


# Here a Query gives a function for the lengths of its lists, so that converting them is not timed.
def _lengths_of_lists(lists: Any) -> Callable[[], Any]:
    return lambda: [len(row) for row in lists]


def _with_scipy(work: Workload, r: float, y: Tensor, _: int) -> Query:
    tree = scipy.spatial.cKDTree(as_array(y), balanced_tree=False)
    options = {"workers": torch.get_num_threads(), "return_sorted": False}
    return lambda x: _lengths_of_lists(tree.query_ball_point(as_array(x), r, work.p, **options))


def _with_napf(work: Workload, r: float, y: Tensor, _: int) -> Query:
    tree = napf.KDT(as_array(y), int(work.p), nthread=torch.get_num_threads())
    return lambda x: _lengths_of_lists(tree.radius_search(as_array(x), r**work.p, False)[0])


def _with_scikit_learn(work: Workload, r: float, algorithm: str, y: Tensor, _: int) -> Query:
    jobs = None if algorithm == "brute" else torch.get_num_threads()
    index = NearestNeighbors(
        radius=r, algorithm=algorithm, metric=work.metric, p=work.p, n_jobs=jobs
    ).fit(as_array(y))
    return lambda x: _lengths_of_lists(index.radius_neighbors(as_array(x))[1])


def _with_faiss(work: Workload, r: float, y: Tensor, _: int) -> Query:
    index = faiss.IndexFlat(y.shape[-1], faiss_metric(work))
    index.add(faiss_rows(work, y))
    bound = {"minkowski": abs(r) ** work.p, "cosine": 1 - r, "inner_product": r}[work.metric]

    def query(x: Tensor) -> Callable[[], Any]:
        offsets = index.range_search(faiss_rows(work, x), bound)[0]
        return partial(np.diff, offsets)

    return query


def _suited_to(work: Workload, r: float) -> Iterator[Search]:
    if work.metric == "minkowski" and work.x[-1] <= MOST_TREE_COLUMNS:
        yield Search("cKDTree", partial(_with_scipy, work, r))
        yield Search("napf", partial(_with_napf, work, r))
        yield Search("scikit-learn tree", partial(_with_scikit_learn, work, r, "kd_tree"))
    if work.dtype == torch.float32:
        for name, switch in faiss_routes(work):
            yield Search(name, partial(_with_faiss, work, r), switch)
    if work.metric != "inner_product":
        yield Search("scikit-learn", partial(_with_scikit_learn, work, r, "brute"))


@dataclass(frozen=True)
class Radius:
    work: Workload
    neighbours: int  # The radius is chosen so that a query has about this many on average.

    def case(self, through: Interface = TORCH) -> Case:
        work = self.work
        x, y = work.points()
        scores = exact_scores(work, x[:SAMPLED_QUERIES], y)
        inside = scores.flatten().topk(self.neighbours * len(scores), largest=False).values[-1]
        # Halfway to the next pair, no library's rounding or strict inequality changes the count.
        bound = float(inside + scores[scores > inside].min()) / 2
        r = -bound if work.metric == "inner_product" else bound
        expected = (scores <= bound).sum(1).numpy()

        def error(lengths: Any) -> float:
            """The share of the sampled queries' neighbours that are missing or too many."""
            found = np.asarray(lengths()[: len(expected)], np.int64)
            return float(np.abs(found - expected).sum() / expected.sum())

        find_offsets = through.radius(work, x, y, r)
        ours = Contender("Calipers", lambda: partial(np.diff, find_offsets()))
        queries, points = x.numpy(), y.numpy()

        def contender(search: Search) -> Contender:
            rehearse = partial(search.project, 0, x, y)
            return Contender(
                search.name,
                lambda: search.build(points, 0)(queries),
                search.prepare,
                True,
                rehearse,
            )

        name = f"Radius: {work.name}, about {self.neighbours} each"
        peers = [contender(search) for search in _suited_to(work, r)]
        return Case(name, ours, peers, FLOOR, error)


WORKLOADS = [
    *(Radius(cloud("uniform", 50000, None), neighbours) for neighbours in (4, 32)),
    Radius(cloud("uniform", 10000, 50000), 300),
    *(Radius(cloud(kind, 30000, None), 32) for kind in ("surface", "scan", "lattice")),
    Radius(cloud("uniform", 50000, None, 2, dtype=torch.float64), 16),
    Radius(cloud("uniform", 10000, 20000, 8), 16),
    Radius(cloud("surface", 100, 200000), 32),
    Radius(Workload((5000, 32), (20000, 32), clusters=100), 32),
    Radius(Workload((500, 64), (10000, 64), p=1), 10),
    Radius(Workload((5000, 384), None, metric="cosine"), 4),
    Radius(Workload((1000, 128), (50000, 128), metric="inner_product"), 10),
]


def cases() -> Iterator[Case]:
    return map(Radius.case, WORKLOADS)
