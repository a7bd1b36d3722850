import re
import runpy
import sys

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from support import ROOT, computed_by_us, run, served
from threadpoolctl import threadpool_limits

import calipers

EXAMPLES = ROOT / "examples"


def output_of(*arguments):
    return run(sys.executable, *arguments, GLOO_SOCKET_IFNAME="lo").stdout


@pytest.fixture
def one_thread():
    """These run in the test's own process, and their calls are too small to share."""
    with threadpool_limits(1):
        yield


@pytest.mark.usefixtures("one_thread")
def test_the_demo_checks_itself_and_draws_its_results(tmp_path, capsys):
    picture = tmp_path / "build" / "demo.png"
    with served("cdist", "knn", "reduce"):
        runpy.run_path(EXAMPLES / "digits.py")["tour"](picture, 200)
    assert float(re.search(r"vote labels ([\d.]+)%", capsys.readouterr().out)[1]) > 90
    assert all(third.std() > 0.05 for third in np.array_split(imread(picture)[..., :3], 3, 1))


@pytest.mark.usefixtures("one_thread")
def test_a_contrastive_loss_separates_the_digits(capsys):
    # The block ends the example's own enable().
    with calipers.enabled(), served("cdist", "cdist_backward"), torch.random.fork_rng([]):
        runpy.run_path(EXAMPLES / "contrastive_loss.py")
    first, *_, last = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert first < 90 < last


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("name", ["embedding_search.py", "estimators.py"])
def test_the_examples_on_digits_check_themselves(name, capsys):
    with computed_by_us():
        runpy.run_path(EXAMPLES / name)
    assert float(re.search(r"([\d.]+)%", capsys.readouterr().out)[1]) > 85


def test_k_means_sorts_the_digits():
    assert float(re.search(r"([\d.]+)% of the digits", output_of(EXAMPLES / "k_means.py"))[1]) > 70


def test_a_sphere_is_fitted_to_a_torus():
    losses = [
        float(loss) for loss in re.findall(r"loss (\S+)", output_of(EXAMPLES / "fit_cloud.py"))
    ]
    assert losses[-1] < losses[0] / 50


def test_sharded_search_under_torchrun():
    launch = (
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    )
    assert "equal to the search on one machine" in output_of(
        *launch, EXAMPLES / "sharded_search.py"
    )


def test_the_numpy_example_checks_itself():
    assert "250000 distances" in output_of(EXAMPLES / "arrays.py")


def test_a_scan_is_registered():
    errors = re.findall(r"error (\S+)", output_of(EXAMPLES / "register_scan.py"))
    assert float(errors[0]) > 0.3 and float(errors[-1]) < 0.01


def test_the_sinkhorn_divergence_and_its_gradient_are_those_of_pot():
    ot = pytest.importorskip("ot")
    divergence = runpy.run_path(EXAMPLES / "sinkhorn.py")["sinkhorn_divergence"]
    generator = torch.Generator().manual_seed(0)
    x, y = (torch.rand(n, 2, generator=generator, dtype=torch.float64) for n in (40, 50))
    x.requires_grad_()

    def cost(a, b):
        return ot.solve_sample(a, b, reg=0.1, tol=1e-12, max_iter=3000).value

    ours, theirs = divergence(x, y, 0.1, 100), cost(x, y) - (cost(x, x) + cost(y, y)) / 2
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, x) for loss in (ours, theirs)))
    losses = re.findall(r"divergence (\S+)", output_of(EXAMPLES / "sinkhorn.py"))
    assert float(losses[-1]) < float(losses[0]) / 50


def test_the_gaussian_process_agrees_with_a_dense_solve():
    predict = runpy.run_path(EXAMPLES / "gaussian_process.py")["predict"]
    x, new = np.random.default_rng(0).random((2, 300, 2))
    targets = np.sin(5 * x).sum(1)

    def matrix(a, b):
        return np.exp(-np.square(a[:, None] - b).sum(-1) / (2 * 0.2**2))

    dense = matrix(new, x) @ np.linalg.solve(matrix(x, x) + 0.01 * np.eye(300), targets)
    np.testing.assert_allclose(predict(x, targets, new, 0.2, 0.01, 1e-10), dense, atol=1e-7)
    assert float(re.search(r"error (\S+)", output_of(EXAMPLES / "gaussian_process.py"))[1]) < 0.05


def test_the_planted_duplicates_are_found():
    assert "200 of 3200 texts are copies" in output_of(EXAMPLES / "near_duplicates.py")
