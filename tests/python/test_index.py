"""A kept index: its results, what it accepts, and what may be done with it."""

import base64
import copy
import io
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from distance_reference import exact_cdist, points
from search_reference import (
    DTYPES,
    EXACT_METRICS,
    KINDS,
    ROUNDED_METRICS,
    assert_lists,
    assert_same,
    given_as,
    plain,
    radius_lists,
    ranked,
    whole_points,
)
from support import served
from torch.func import hessian, jacfwd, jacrev, vmap
from torch.testing import assert_close

import calipers

X, Y = whole_points(2, 6, 3), whole_points(300, 3)
REFUSALS = (TypeError, ValueError, RuntimeError)


def nearest(x, y, k, allowed=True, **metric):
    rows = [([j for j, _ in row] + [-1] * k)[:k] for row in ranked(x, y, allowed, **metric)]
    return np.reshape(rows, (*x.shape[:-1], k))


@pytest.mark.parametrize("name", EXACT_METRICS)
@pytest.mark.parametrize("columns", [3, 40])
def test_results_with_ties_nan_and_a_mask(name, columns):
    metric = EXACT_METRICS[name]
    x, y = whole_points(2, 3, columns, most=1), whole_points(300, columns, most=1)
    x[1, 1, 0], y[7, 1] = math.nan, math.nan
    r = 2 if columns == 3 or name in ("chebyshev", "inner_product") else 6 if not metric else 25
    masks = np.stack([np.arange(300) % 3 == 1, np.arange(300) % 100 == 7])
    for mask, allowed in ((None, True), (masks[0], masks[0]), (masks, masks[:, None])):
        indices = nearest(x, y, 5, allowed, **metric)
        lists = radius_lists(x, y, r, 20, allowed, **metric)
        for kind in KINDS:
            index, queries = calipers.Index(given_as(kind, y), **metric), given_as(kind, x)
            np.testing.assert_array_equal(index.knn(queries, 5, mask=mask).indices, indices)
            assert_lists(index.radius(queries, r, max_neighbours=20, mask=mask), lists)
            counts = index.radius(queries, r, max_neighbours=20, mask=mask, count_only=True)
            np.testing.assert_array_equal(counts, np.diff(lists[0]).reshape(2, 3))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("built_from", KINDS)
@pytest.mark.parametrize("kind", KINDS)
def test_queries_choose_the_kind_and_the_index_the_dtype(kind, built_from, dtype):
    x, y = plain(points(7, 4)), plain(points(200, 4))
    for metric in ({}, *ROUNDED_METRICS.values()):
        index = calipers.Index(given_as(built_from, y, dtype), **metric)
        for query_dtype in ("float64", "bfloat16", "int8", "bool"):
            queries = given_as(kind, x, query_dtype)
            sets = given_as(kind, plain(queries), dtype), given_as(kind, y, dtype)
            assert_same(index.knn(queries, 3), calipers.knn(*sets, 3, **metric))
            assert_same(index.radius(queries, 1), calipers.radius(*sets, 1, **metric))


def test_lists_frames_and_any_strides():
    expected = nearest(X[0], Y, 4)
    backwards = Y[::-1].copy()[::-1]
    for y in (Y.astype(int).tolist(), pd.DataFrame(Y).convert_dtypes(), backwards, Y.astype(">f8")):
        index = calipers.Index(y)
        assert index.dtype == np.float64
        for x in (X[0].tolist(), pd.DataFrame(X[0]), np.asfortranarray(X[0], ">f4")):
            np.testing.assert_array_equal(index.knn(x, 4).indices, expected)
    mask = np.arange(300) < 100
    for given in (mask[::-1].copy()[::-1], mask.tolist(), pd.Series(mask), torch.tensor(mask)):
        for kind in KINDS:
            found = index.knn(given_as(kind, X[0]), 4, mask=given)
            np.testing.assert_array_equal(found.indices, nearest(X[0], Y, 4, mask))


@pytest.mark.parametrize("kind", KINDS)
def test_empty_input(kind):
    x = given_as(kind, X[0])
    empty, full = calipers.Index(given_as(kind, Y[:0])), calipers.Index(given_as(kind, Y))
    assert len(empty) == 0 and empty.knn(x, 0).indices.shape == (6, 0)
    assert empty.radius(x, 1).offsets.tolist() == [0] * 7
    assert full.knn(x[:0], 2).indices.shape == (0, 2)
    assert full.radius(x[:0], 1).offsets.tolist() == [0]
    assert calipers.Index(given_as(kind, Y[:, :0])).knn(x[:1, :0], 2).indices.tolist() == [[0, 1]]


@pytest.mark.parametrize("kind", KINDS)
def test_it_describes_itself_and_never_changes(kind):
    y = given_as(kind, Y)
    index = calipers.Index(y, 1)
    y[:] = 0
    index.__getstate__()["points"][:] = 0
    np.testing.assert_array_equal(index.knn(X, 3).indices, nearest(X, Y, 3, p=1))
    assert (len(index), index.shape, index.dtype) == (300, (300, 3), y.dtype)
    assert index.nbytes > y.nbytes
    assert repr(index) == f"<calipers.Index of 300 x 3 float32, p=1, {index.nbytes:,} bytes>"
    for name in ("p", "metric", "shape", "dtype", "nbytes", "other"):
        with pytest.raises(AttributeError):
            setattr(index, name, 2)
    assert index._arrays[1].ctypes.data % 64 == 0


@pytest.mark.parametrize("kind", KINDS)
def test_bad_input(kind):
    x, y = given_as(kind, X[0]), given_as(kind, Y)
    for cause, arguments in {
        "y has shape": (y[None],),
        r"y has shape \(3,\)": (y[0],),
        "y is complex": (y * 1j,),
        "p is -1": (y, -1),
        "y requires a gradient": (torch.ones(2, 3, requires_grad=True),),
        "masked": (np.ma.array(Y),),
        "sparse": (scipy.sparse.csr_array(Y),),
        "an operand is None": (None,),
    }.items():
        with pytest.raises(REFUSALS, match=f"^Index: {cause}"):
            calipers.Index(*arguments)
    index = calipers.Index(y)
    for cause, fault in {
        "x has 2 columns": {"x": x[:, :2]},
        "x has shape": {"x": x[0, 0]},
        "x is complex": {"x": x * 1j},
        "masked": {"x": np.ma.array(X)},
        "sparse": {"x": torch.ones(2, 3).to_sparse()},
        "mask is int64, but must be bool": {"mask": np.arange(300)},
        "mask has shape": {"mask": np.ones(299, bool)},
        r"mask has shape \(2, 300\)": {"mask": np.ones((2, 300), bool)},
        "exclude_self needs sets of one size": {"exclude_self": True},
    }.items():
        with pytest.raises(REFUSALS, match=rf"^Index\.knn: {cause}"):
            index.knn(**{"x": x, "k": 1, **fault})
        with pytest.raises(REFUSALS, match=rf"^Index\.radius: {cause}"):
            index.radius(**{"x": x, "r": 1, **fault})
    with pytest.raises(REFUSALS, match=r"^Index\.knn: k is 301, but y has only 300"):
        index.knn(x, 301)


@pytest.mark.parametrize("built_from", KINDS)
def test_many_threads_search_it_at_once(built_from):
    y = plain(points(5000, 3))
    index = calipers.Index(given_as(built_from, y))
    chunks = [given_as(KINDS[i % 2], y[100 * i : 100 * i + 100]) for i in range(16)]

    def search(x):
        return *index.knn(x, 4), *index.radius(x, 0.2)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(search, chunks))
    for found, x in zip(together, chunks, strict=True):
        assert_same(found, search(x))


@pytest.mark.parametrize("built_from", KINDS)
def test_derivatives_in_the_queries(built_from):
    x, y = points(4, 3, dtype=torch.float64), points(50, 3, dtype=torch.float64)
    with torch.inference_mode():
        index = calipers.Index(given_as(built_from, plain(y), "float64"))

    def expected(a):
        return exact_cdist(a, y).sort().values[:, :2].flatten()

    for name, search in {
        "knn": lambda a: index.knn(a, 2).distances.flatten(),
        "radius": lambda a: index.radius(a, 9, max_neighbours=2).distances,
    }.items():
        for transform in (jacrev, jacfwd, lambda f: hessian(lambda a: f(a).sum())):
            with served(name):
                assert_close(transform(search)(x), transform(expected)(x))
        narrow = x.float().requires_grad_()
        with served(f"{name}_backward"):
            search(narrow).sum().backward()
        assert_close(narrow.grad, jacrev(expected)(x).sum(0).float())


def test_vmap_over_queries_and_masks():
    x, masks = given_as("tensors", X), torch.arange(300) % 2 == torch.arange(2)[:, None]
    with served("index"):
        index = calipers.Index(given_as("tensors", Y))

    def search(a, mask):
        return *index.knn(a, 3, mask=mask), index.radius(a, 2, mask=mask, count_only=True)

    assert_same(vmap(search)(x, masks), search(x, masks))
    assert_same(vmap(search, (None, 0))(x[0], masks), search(x[0].expand(2, -1, -1), masks))
    with pytest.raises(RuntimeError, match=r"^Index: an index takes no batches"):
        vmap(calipers.Index)(x)


def test_autocast_gives_float32_as_for_knn():
    x, y = points(4, 3).half(), points(50, 3).half()
    with torch.autocast("cpu"):
        assert_same(calipers.Index(y).knn(x, 2), calipers.knn(x.float(), y.float(), 2))


class Lookup(torch.nn.Module):
    def __init__(self, y):
        super().__init__()
        self.index = calipers.Index(y)

    def forward(self, x, mask):
        return *self.index.knn(x, 3, mask=mask), *self.index.radius(x, 2)


def operators_of(graph):
    return {str(node.target) for node in graph.nodes if "calipers" in str(node.target)}


@pytest.mark.parametrize("built_from", KINDS)
def test_compile_keeps_the_index_tensor_and_export_leaves_it_out(built_from):
    model = Lookup(given_as(built_from, Y))
    inputs = given_as("tensors", X), torch.arange(300) > 100
    graphs = []
    compiled = torch.compile(model, backend=lambda g, _: graphs.append(g) or g, fullgraph=True)
    assert_same(compiled(*inputs), model(*inputs))
    assert all("_indexed_" in name for name in operators_of(graphs[0].graph))
    for strict in (False, True) if built_from == "tensors" else (False,):
        program = torch.export.export(model, inputs, strict=strict)
        assert operators_of(program.graph) == {"calipers.knn.default", "calipers.radius.default"}
        assert [constant.shape for constant in program.constants.values()] in (
            [(300, 3)] * count for count in (1, 2)
        )
        torch.export.save(program, saved := io.BytesIO())
        with served("knn", "radius"):
            assert_same(torch.export.load(saved).module()(*inputs), model(*inputs))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_it_pickles_as_its_points_and_arguments(kind, dtype):
    y = given_as(kind, whole_points(3000, 3), dtype)
    for metric in ({"p": 1}, {"metric": "inner_product"}):
        index = calipers.Index(y, **metric)
        stored = pickle.dumps(index)
        assert len(stored) < y.nbytes + 1000
        for other in (pickle.loads(stored), copy.deepcopy(index), copy.copy(index)):
            assert repr(other) == repr(index) and other.dtype == index.dtype
            assert_same(other.knn(X, 3), index.knn(X, 3))


# Index(np.float32([[0, 0], [3, 4], [1, 2]]), p=1). Every later release must load it.
FIRST_FORMAT = """
gASV9wAAAAAAAACMCGNhbGlwZXJzlIwFSW5kZXiUk5QpgZR9lCiMB3ZlcnNpb26USwGMBnBvaW50c5SMFm51bXB5Ll9jb3Jl
Lm11bHRpYXJyYXmUjAxfcmVjb25zdHJ1Y3SUk5SMBW51bXB5lIwHbmRhcnJheZSTlEsAhZRDAWKUh5RSlChLAUsDSwKGlGgK
jAVkdHlwZZSTlIwCZjSUiYiHlFKUKEsDjAE8lE5OTkr/////Sv////9LAHSUYolDGAAAAAAAAAAAAABAQAAAgEAAAIA/AAAA
QJR0lGKMAXCURz/wAAAAAAAAjAZtZXRyaWOUjAltaW5rb3dza2mUdWIu
"""


class Labelled(calipers.Index):
    def __init__(self, y, labels):
        super().__init__(y)
        self.labels = labels


def test_a_subclass_keeps_its_attributes_in_a_pickle():
    loaded = pickle.loads(pickle.dumps(Labelled([[0.0], [5.0]], ["near", "far"])))
    assert loaded.labels[loaded.knn([[4.0]], 1).indices.item()] == "far"


def test_the_first_array_query_may_come_inside_a_transform():
    index = calipers.Index(torch.tensor([[0.0], [5.0]]))
    scaled = torch.func.grad(lambda w: w * index.knn(np.full((1, 1), 3.0), 1).distances.item())
    assert scaled(torch.tensor(1.0)) == 2


def test_likely_slips_are_named():
    y = np.zeros((3, 2))
    index = calipers.Index(y)
    with pytest.raises(TypeError, match="knn: an Index is no array of points"):
        calipers.knn(y, index, 1)
    with pytest.raises(ValueError, match="make each query a batch"):
        index.knn(y, 1, mask=np.ones((3, 3), bool))
    with pytest.raises(TypeError, match="does not fit 64 bits"):
        index.knn(y, 2**70)


def test_the_first_stored_format_loads_and_a_later_one_is_refused():
    index = pickle.loads(base64.b64decode(FIRST_FORMAT))
    found = index.knn([[0, 0]], 3)
    assert index.dtype == np.float32
    assert (found.distances.tolist(), found.indices.tolist()) == ([[0, 3, 7]], [[0, 2, 1]])
    with pytest.raises(ValueError, match=r"^Index: this pickle has the format 99"):
        index.__setstate__({"version": 99})


@pytest.mark.gpu
def test_on_a_gpu_an_index_is_just_its_points():
    x, y = given_as("tensors", X).cuda(), given_as("tensors", Y).cuda()
    index, mask = calipers.Index(y), np.arange(len(Y)) % 3 > 0
    assert index.nbytes == y.nbytes
    assert_close(index.knn(x, 3), calipers.knn(x, y, 3))
    assert_close(index.radius(x, 2), calipers.radius(x, y, 2))
    np.testing.assert_array_equal(index.knn(X, 3).indices, nearest(X, Y, 3))
    found = index.knn(x, 3, mask=mask).indices.cpu()
    np.testing.assert_array_equal(found, np.flatnonzero(mask)[nearest(X, Y[mask], 3)])
