import re
import sys

from support import ROOT, run

EXAMPLES = ROOT / "examples"


def output_of(*arguments):
    return run(sys.executable, *arguments, GLOO_SOCKET_IFNAME="lo").stdout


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


def test_the_planted_duplicates_are_found():
    assert "200 of 3200 texts are copies" in output_of(EXAMPLES / "near_duplicates.py")
