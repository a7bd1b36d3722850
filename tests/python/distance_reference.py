"""Distances from float64 differences, with no distance kernel, and points to try them on."""

import math

import torch

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
EVERY_KIND_OF_P = [0, 0.3, 0.5, 1, 1.5, 1.7, 2, 2.5, 3, 4, 7.3, math.inf]


def points(*shape, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    drawn = torch.randn(shape, dtype=torch.float64, generator=generator, device="cpu")
    return drawn.to(torch.get_default_device(), dtype)


def exact_cdist(x, y, p=2):
    x, y = torch.as_tensor(x).double(), torch.as_tensor(y).double()
    differences = x.unsqueeze(-2) - y.unsqueeze(-3)
    if differences.numel() == 0:
        return differences.sum(-1)
    return torch.linalg.vector_norm(differences, p, dim=-1)


def exact_metric(x, y, metric):
    if metric == "inner_product":
        return x.double() @ y.double().mT
    if metric == "canberra":
        x, y = x.double().unsqueeze(-2), y.double().unsqueeze(-3)
        return ((x - y).abs() / (x.abs() + y.abs()).masked_fill(x == y, 1)).sum(-1)
    if metric == "cosine":
        x, y = (a.double() / a.double().norm(dim=-1, keepdim=True) for a in (x, y))
    squares = (x.double().unsqueeze(-2) - y.double().unsqueeze(-3)).square().sum(-1)
    return {"cosine": squares / 2, "sqeuclidean": squares, "minkowski": squares.sqrt()}[metric]


def exact_pdist(x, p=2):
    i, j = torch.triu_indices(x.shape[-2], x.shape[-2], 1)
    x = torch.as_tensor(x).double()
    return exact_cdist(x[..., i, None, :], x[..., j, None, :], p)[..., 0, 0]


def tolerance(dtype, p=2):
    """The promised relative error of a distance."""
    if dtype in (torch.float16, torch.bfloat16):
        return torch.finfo(dtype).eps
    return (1e-5 if dtype == torch.float32 else 1e-13) / (p if 0 < p < 1 else 1)


def assert_exact(got, exact, p=2):
    got = torch.as_tensor(got).detach()
    exact = exact.masked_fill(exact.to(got.dtype).isinf(), math.inf)
    torch.testing.assert_close(got.double(), exact, rtol=tolerance(got.dtype, p), atol=0)


def gradients(function, inputs, grad):
    inputs = [x.detach().requires_grad_() for x in inputs]
    output = function(*inputs)
    return torch.autograd.grad(output, inputs, grad.to(output.dtype), materialize_grads=True)


def assert_gradient(got, exact, feeding, p=2):
    """`feeding` bounds the sum of absolute incoming gradients of an element."""
    got = torch.as_tensor(got).detach()
    bound = tolerance(got.dtype) * (p if 1 < p < math.inf else 1) * float(feeding)
    torch.testing.assert_close(got.double(), exact, rtol=0, atol=bound)
