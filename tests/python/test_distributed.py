"""Two Gloo ranks on loopback."""

import math
import os

import numpy as np
import pytest
import torch
from distance_reference import points

import calipers.distributed


def check_sums(rank):
    x, y, v = points(2, 20, 3), points(90, 3), points(90, 2)
    sharded = calipers.distributed
    for split in (45, 0):
        shard, values = (whole.tensor_split([split])[rank] for whole in (y, v))
        got = sharded.kernel_matmul(x, shard, values, kernel="laplace", lengthscale=2)
        torch.testing.assert_close(
            got, calipers.kernel_matmul(x, y, v, kernel="laplace", lengthscale=2)
        )
        arrays = [tensor.half().numpy() for tensor in (x, shard, values[:, 0], y, v[:, 0])]
        expected = calipers.logsumexp(arrays[0], *arrays[3:], p=1)
        np.testing.assert_allclose(sharded.logsumexp(*arrays[:3], p=1), expected, 1e-3, strict=True)
    with pytest.raises(
        RuntimeError, match=r"^distributed\.logsumexp: the queries on rank 1 differ"
    ):
        sharded.logsumexp(x + rank, y)
    with pytest.raises(RuntimeError, match="on rank 1"):
        sharded.kernel_matmul(x, y, v, lengthscale=1 + rank)
    with pytest.raises(RuntimeError, match="v has 89 rows"):
        sharded.kernel_matmul(x, y, v[rank:])


def check_on_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    x, y = points(2, 20, 3), points(90, 3).round()  # Whole numbers give ties across the shards.
    y[[1, 70]] = math.nan
    for split in (45, 2, 0, 90):
        for dtype, k, options in (
            (torch.float32, 5, {}),
            (torch.float64, 90, {"p": 1}),
            (torch.bfloat16, 30, {"metric": "sqeuclidean"}),
            (torch.float32, 90, {"metric": "inner_product"}),
        ):
            shard = y.tensor_split([split])[rank].to(dtype)
            got = calipers.distributed.knn(x.to(dtype), shard, k, **options)
            expected = calipers.knn(x.to(dtype), y.to(dtype), k, **options)
            torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
            got = calipers.distributed.knn(x, calipers.Index(shard, **options), k)
            torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)

    shard = y.chunk(2)[rank]
    got = calipers.distributed.knn(x.numpy(), shard.numpy(), 3)
    np.testing.assert_array_equal(got.indices, calipers.knn(x, y, 3).indices)
    index = calipers.Index(shard.half(), 1)
    got = calipers.distributed.knn(x.numpy(), index, 3, 1)
    np.testing.assert_array_equal(got, calipers.knn(x.half().numpy(), y.half().numpy(), 3, 1))
    with pytest.raises(ValueError, match=r"but the index was built for \(1.0, 'minkowski'\)"):
        calipers.distributed.knn(x, index, 3, 2)
    with pytest.raises(RuntimeError, match="k is 91, but the shards have only 90 points"):
        calipers.distributed.knn(x, shard, 91)
    with pytest.raises(RuntimeError, match="x has 3 columns, but y has 2"):
        calipers.distributed.knn(x, shard[:, : 3 - rank], 1)
    with pytest.raises(RuntimeError, match="on rank 1"):
        calipers.distributed.knn(x, shard, 1 + rank)
    nudged = x.clone()
    nudged[1, 7, 2] = nudged[1, 7, 2].nextafter(torch.tensor(9.0))
    for other in (nudged, x.flip(1)):
        with pytest.raises(RuntimeError, match=r"^distributed\.knn: the queries on rank 1 differ"):
            calipers.distributed.knn((x, other)[rank], shard, 1)
    same = torch.tensor([[0.0, 1, 2], [math.nan, 3, 4]])
    calipers.distributed.knn((same, (-(0 - same)).T.contiguous().T)[rank], shard, 1)
    assert calipers.distributed.knn(x.half(), shard.double(), 1).distances.dtype == torch.float64
    for cause, arguments in {
        "k is": (x, shard, np.float32(50.5)),
        "p requires": (x, shard, 1, torch.tensor(1.5, requires_grad=True)),
        "masked": (np.ma.array(x.numpy()), shard.numpy(), 1),
        "sparse": (x, shard.to_sparse(), 1),
    }.items():
        with pytest.raises((TypeError, RuntimeError), match=rf"^distributed\.knn: .*{cause}"):
            calipers.distributed.knn(*(arguments if rank else (x, shard, 1)))
    check_sums(rank)
    torch.distributed.destroy_process_group()


def test_shards_give_the_one_machine_result(tmp_path):
    torch.multiprocessing.spawn(check_on_rank, (f"file://{tmp_path}/store",), nprocs=2)
