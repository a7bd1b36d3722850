"""Farthest point sampling, against fpsample's bucket method at each height of its tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import fpsample
import numpy as np
from scipy.spatial import cKDTree

from .distances import Workload
from .harness import Case, Contender
from .interfaces import NUMPY, Interface
from .neighbours import cloud

FLOOR = 1.5
# These are the heights that fpsample advises. Under this many points, the lowest may be the best.
HEIGHTS = (3, 5, 7, 9)
SMALL_CLOUD = 20000


@dataclass(frozen=True)
class Farthest:
    work: Workload
    k: int

    def case(self, through: Interface = NUMPY) -> Case:
        points, k = self.work.points()[0], self.k
        x = points.numpy()
        batches = x.reshape(-1, *x.shape[-2:])

        def error(picks: Any) -> float:
            """How much nearer to the earlier picks the last one is than the farthest point."""
            *earlier, last = np.asarray(picks).reshape(-1, k)[0].astype(np.int64)
            gaps = cKDTree(batches[0][earlier]).query(batches[0], workers=-1)[0]
            return float(1 - gaps[last] / gaps.max())

        def with_buckets(height: int) -> object:
            return [fpsample.bucket_fps_kdline_sampling(batch, k, height, 0) for batch in batches]

        rows = x.shape[-2]
        heights = [height for height in HEIGHTS[rows >= SMALL_CLOUD :] if 2**height <= rows]
        peers = [
            Contender(f"fpsample, h={height}", partial(with_buckets, height), own_threads=True)
            for height in heights
        ]
        ours = Contender("Calipers", through.farthest_points(points, k))
        name = f"Farthest: {k} of {'x'.join(map(str, x.shape))}, {self.work.cloud}"
        return Case(name, ours, peers, FLOOR, error)


WORKLOADS = [
    Farthest(cloud("surface", 1024, None), 512),
    Farthest(Workload((16, 4096, 3), None, cloud="surface"), 1024),
    *(Farthest(cloud(kind, 50000, None), 4096) for kind in ("uniform", "surface", "scan")),
    Farthest(cloud("surface", 100000, None), 25000),
    Farthest(cloud("surface", 200000, None), 64),
    Farthest(cloud("uniform", 20000, None, 6), 1024),
    Farthest(cloud("scan", 1000000, None), 4096),
]


def cases() -> Iterator[Case]:
    return map(Farthest.case, WORKLOADS)
