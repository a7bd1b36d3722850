"""OpenMP hangs in a child whose parent has used it, so we start threads only where stock does."""

import json

from support import run_python

# Each call runs in a child of a process without OpenMP threads, and reports if it gained any.
CENSUS = """
    import json, os, numpy, torch, calipers

    def ones(*shape, dtype="float64"):
        return torch.from_numpy(numpy.ones(shape, dtype))

    def slope(function, *shape):
        out = function(ones(*shape).requires_grad_())
        out.backward(ones(*out.shape))

    CALLS = {
        "div": [
            lambda: ones(96, 96, 3, dtype="float32") / ones(3, dtype="float32"),
            lambda: ones(128, 1) / ones(256),
            lambda: ones(32768, dtype="int64").floor_divide_(3),
            lambda: torch.div(ones(32768), ones(32768), out=torch.empty(0)),
            lambda: ones(512, 1) / ones(512),
        ],
        "cast": [lambda: ones(32768, 2)[:, 0].to(torch.cdouble), lambda: ones(2**18).float()],
        "acos": [lambda: ones(2048, dtype="float16").acos(), lambda: ones(2**18).acos()],
        "cdist": [
            lambda: torch.cdist(ones(600, 1, 3), ones(600, 1, 3)),
            lambda: torch.cdist(ones(1, 2**15), ones(1, 2**15), 3),
            lambda: torch.cdist(ones(400, 30), ones(400, 30)),
        ],
        "pdist": [lambda: torch.pdist(ones(2, 2**15), 3), lambda: torch.pdist(ones(400, 30))],
        "cdist_backward": [
            lambda: slope(lambda x: torch.cdist(x, ones(600, 1, 3), 3), 600, 1, 3),
            lambda: slope(lambda x: torch.cdist(x, ones(400, 30), 3), 400, 30),
        ],
        "acos_backward": [lambda: slope(torch.acos, 2048), lambda: slope(torch.acos, 2**18)],
    }

    def starts_threads(call, counter=None):
        if (child := os.fork()) == 0:
            before = len(os.listdir("/proc/self/task"))
            call()
            assert not counter or calipers.stats()[counter]["served"]
            os._exit(10 + (len(os.listdir("/proc/self/task")) > before))
        return {10: False, 11: True}[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]

    torch.set_num_threads(2)
    stock = {name: [starts_threads(call) for call in CALLS[name]] for name in CALLS}
    calipers.enable()
    ours = {name: [starts_threads(call, name) for call in CALLS[name]] for name in CALLS}
    print(json.dumps([stock, ours]))
"""


def test_threads_start_only_where_stocks_do():
    stock, ours = json.loads(run_python(CENSUS).stdout)
    for name, started in ours.items():
        # The last call of each operator is large, and shows that threads are still used.
        assert started == [False] * (len(started) - 1) + [True], name
        assert stock[name][-1], name


def test_small_calls_return_in_a_child_whose_parent_has_threads():
    run_python("""
        import os, signal, torch, calipers
        torch.set_num_threads(2)
        calipers.enable()
        image, slopes = torch.ones(96, 96, 3), torch.zeros(32768, dtype=torch.float64)
        angles = slopes.requires_grad_().acos()
        x = torch.rand(500, 3, requires_grad=True)
        dist, grad = torch.cdist(x, x.detach() + 1, 3), torch.ones(500, 500)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            assert (image / torch.tensor([1.0, 2, 4]))[0, 0].tolist() == [1, 0.5, 0.25]
            angles.backward(torch.ones_like(angles))
            dist.backward(grad)
            counted = ("div", "acos_backward", "cdist_backward")
            os._exit(not all(calipers.stats()[name]["served"] for name in counted))
        assert os.waitpid(child, 0)[1] == 0
    """)
