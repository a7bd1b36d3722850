"""Derivatives of distances, by finite differences in 150 digits, and ways to ask for ours."""

import math

import mpmath
import numpy as np
import torch
from torch.func import grad, jvp, vjp

import calipers

mp = mpmath.mp.clone()
mp.dps = 150
STEP = mp.mpf(10) ** -50
OF_DIFFERENCES = (None, "minkowski", "sqeuclidean")


def precise_distance(x, y, p=2, metric="minkowski"):
    if metric == "cosine":
        return 1 - x @ y / mp.sqrt((x @ x) * (y @ y))
    if metric == "inner_product":
        return x @ y
    if metric == "canberra":
        return sum(abs(x - y) / (abs(x) + abs(y)))
    if metric == "sqeuclidean":
        return (x - y) @ (x - y)
    return max(abs(x - y)) if p == math.inf else sum(abs(x - y) ** mp.mpf(p)) ** (1 / mp.mpf(p))


def precise(tensor):
    return np.vectorize(mp.mpf, otypes=[object])(tensor.double().numpy())


def derivative(function, direction, size):
    """The derivative along `direction` of a function of points whose magnitude is `size`."""
    step = STEP * size / (max(abs(direction)) or 1)
    return lambda z: (function(z + direction * step) - function(z - direction * step)) / (2 * step)


def precise_derivatives(x, dx, weights, pairs, **metric):
    """For the listed pairs of rows of `x`: their tangents, and a Hessian product along `dx`."""
    x, dx, weights, d = precise(x), precise(dx), precise(weights), x.shape[-1]
    tangents, product = [], x * 0
    # Under these metrics equal coordinates are at a kink, where a derivative counts as 0.
    kinks = metric.get("p", 2) < 2 or metric.get("metric") == "canberra"
    for weight, rows in zip(weights, map(list, pairs), strict=True):
        pair = x[rows] - x[rows[0]] if metric.get("metric") in OF_DIFFERENCES else x[rows]
        smooth = np.tile((pair[0] != pair[1]) | (not kinks), 2).astype(int)
        z, v = pair.flatten(), dx[rows].flatten() * smooth
        tangent = derivative(lambda a: precise_distance(a[:d], a[d:], **metric), v, max(abs(z)))
        tangents.append(tangent(z))
        axes = np.diag(smooth).astype(object)
        rates = [derivative(tangent, axis, max(abs(z)))(z) for axis in axes]
        product[rows] += np.reshape(rates, (2, d)) * weight
    return torch.tensor(np.array(tangents, float)), torch.tensor(product.astype(float))


# Each operator as a function of one set. Those of two sets take its even and its odd rows.
OPERATORS = {
    "cdist": lambda x, **metric: calipers.cdist(x[::2], x[1::2], **metric).reshape(-1),
    "self": lambda x, **metric: calipers.cdist(x, **metric)[*torch.triu_indices(len(x), len(x), 1)],
    "pdist": calipers.pdist,
    "knn": lambda x, **metric: calipers.knn(x[::2], x[1::2], 2, **metric).distances.reshape(-1),
    "chamfer": lambda x, **metric: torch.cat(_nearest(x, **metric)[::2]),
}


def _nearest(x, metric="minkowski", **options):
    return calipers.chamfer(x[::2], x[1::2], metric=metric, point_reduction=None, **options)


def pairs_of(operator, x, **metric):
    """The rows of `x` that each result of the operator measures."""
    even, odd = torch.arange(0, len(x), 2), torch.arange(1, len(x), 2)
    if operator == "cdist":
        return torch.cartesian_prod(even, odd)
    if operator == "knn":
        chosen = calipers.knn(x[::2], x[1::2], 2, **metric).indices
        return torch.stack([even.repeat_interleave(2), odd[chosen.flatten()]], 1)
    if operator == "chamfer":
        of_even, of_odd = _nearest(x, **metric)[1::2]
        return torch.stack([torch.cat([even, even[of_odd]]), torch.cat([odd[of_even], odd])], 1)
    return torch.triu_indices(len(x), len(x), 1).T


def hessian_products(loss, x, v):
    """Forward over reverse, reverse over reverse, and reverse over forward."""
    yield jvp(grad(loss), (x,), (v,))[1]
    yield vjp(grad(loss), x)[1](v)[0]
    yield grad(lambda a: jvp(loss, (a,), (v,))[1])(x)
