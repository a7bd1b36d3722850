"""Searches of an index that is already built. Every peer gets its queries as an array."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from torch import Tensor

from . import search_libraries
from .distances import Workload
from .harness import Case, Contender
from .interfaces import NUMPY, Interface
from .neighbours import CLOUD_FLOOR, cloud, neighbour_error
from .searches import Search

SMALL_CALL_QUERIES = 100


def _kept(search: Search, y: Tensor, k: int) -> Search:
    """The same search with one index, which is built while it first gets ready, untimed."""
    built = cache(partial(search.build, y, k))
    return replace(search, build=lambda *_: built(), prepare=lambda: (search.prepare(), built()))


@dataclass(frozen=True)
class Served:
    """One set of points, and a case for each number of queries. `work` has the largest."""

    work: Workload
    k: int
    fewer_queries: Sequence[int]

    def floor(self, queries: int) -> float:
        if self.work.x[-1] > search_libraries.MOST_TREE_COLUMNS:
            return 2
        return 1 if queries <= SMALL_CALL_QUERIES else CLOUD_FLOOR

    def cases(self, through: Interface = NUMPY) -> Iterator[Case]:
        work, k = self.work, self.k
        x, y = work.points()
        error, search_of = neighbour_error(work, x, y, k), through.index(work, y, k)

        def contender(search: Search, queries: Tensor) -> Contender:
            array = queries.numpy()
            bound: list[Callable[[], object]] = []

            def prepare() -> None:
                search.prepare()
                bound[:] = [partial(search.build(y, k), array)]

            rehearse = partial(search.project, k, queries, y)
            return Contender(search.name, lambda: bound[0](), prepare, True, rehearse)

        rivals = (s for s in search_libraries.suited_to(work) if "scikit-learn" not in s.name)
        searches = [_kept(s, y, k) for s in rivals]
        for count in (*self.fewer_queries, len(x)):
            ours = Contender("Calipers", search_of(x[:count]), own_threads=True)
            peers = [contender(search, x[:count]) for search in searches]
            name = f"Index: {replace(work, x=(count, work.x[-1])).name}, k={k}"
            yield Case(name, ours, peers, self.floor(count), error)


WORKLOADS = [
    Served(cloud("surface", 50000, 5000), 8, [1, 100]),
    Served(cloud("scan", 50000, 1000000), 1, [1, 100]),
    Served(cloud("uniform", 5000, 100000, 8), 8, [1]),
    Served(Workload((1000, 384), (5000, 384), metric="cosine"), 10, [1, 16]),
    Served(Workload((50000, 32), (5000, 32)), 1, []),
    Served(Workload((256, 384), (100000, 384), clusters=100), 10, [1]),
    Served(Workload((16, 1536), (20000, 1536), metric="inner_product"), 10, [1]),
    Served(Workload((16, 96), (1000000, 96)), 10, [1]),
]


def cases() -> Iterator[Case]:
    for served in WORKLOADS:
        yield from served.cases()
