"""Searches points that are spread over several processes.

torchrun --standalone --nproc-per-node=2 examples/sharded_search.py
"""

import torch
import torch.distributed as dist

import calipers
import calipers.distributed


def shard_of(rank: int) -> torch.Tensor:
    return torch.randn(50000 + 1000 * rank, 32, generator=torch.Generator().manual_seed(rank))


dist.init_process_group("gloo")
queries = shard_of(100)[:500]
found = calipers.distributed.knn(queries, shard_of(dist.get_rank()), k=5)
if dist.get_rank() == 0:
    points = torch.cat([shard_of(rank) for rank in range(dist.get_world_size())])
    assert torch.equal(found.indices, calipers.knn(queries, points, k=5).indices)
    print(f"{found.indices[0].tolist()} ... equal to the search on one machine")
dist.destroy_process_group()
