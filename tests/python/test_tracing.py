"""Programs that trace, export or subclass tensors keep working with the plug-in on."""

import io
from contextlib import contextmanager

import numpy as np
import onnxruntime
import pytest
import torch
import torch.distributed as dist
from distance_reference import assert_exact, exact_cdist, points
from support import run_python, served
from torch._subclasses import FakeTensorMode
from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

import calipers

pytestmark = [
    pytest.mark.usefixtures("plugin"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]

X, Y = points(30, 3).tanh(), 2 + points(28, 3).tanh()
FAR = 30000 + points(30, 3)


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.cdist(x, y), (x / 3).acos().double()


def compiled(function, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True)


@pytest.fixture
def mesh(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    dist.destroy_process_group()


def test_dtensor_under_compile(mesh):
    x = DTensor.from_local(X / 2, mesh, [Shard(0)]).requires_grad_()
    with served("acos"):
        compiled(torch.acos)(x).sum().backward()
    assert_close(x.grad.full_tensor(), -(1 - (X / 2) ** 2).rsqrt())


def test_dtensor_under_fake_mode(mesh):
    with FakeTensorMode():
        x = DTensor.from_local(torch.empty(30, 3), mesh, [Replicate()]).requires_grad_()
        x.acos().sum().backward()
    assert x.grad.shape == (30, 3)


@contextmanager
def served_beneath_a_subclass():
    """The call on the subclass falls back, and those that it makes on plain tensors are ours."""
    before = calipers.stats()["cdist"]["served"]
    yield
    assert calipers.stats()["cdist"]["served"] > before


class AtenOnly(TwoTensor):
    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments, options=None):
        assert operator.namespace != "calipers"
        return super().__torch_dispatch__(operator, types, arguments, options)


@pytest.mark.parametrize(
    "transform",
    [
        torch.vmap,
        torch.func.functionalize,
        lambda function: torch.func.grad(lambda x: function(x).sum()),
    ],
)
def test_a_subclass_within_a_transform_meets_only_aten_operators(transform):
    def total(cdist, x):
        return cdist(x, 2 * x + 3) + (x / 3).acos().sum()

    with served("acos"), served_beneath_a_subclass():
        got = transform(lambda x: total(torch.cdist, x))(AtenOnly(X[None], X[None].clone()))
    with calipers.enabled([]):
        want = transform(lambda x: total(exact_cdist, x))(X[None].double())
    assert_close(got.a, want.float(), rtol=1e-5, atol=1e-4)


def test_a_subclass_gets_exact_distances_from_inductor():
    with served_beneath_a_subclass():
        got = compiled(torch.cdist, "inductor")(*[TwoTensor(FAR, FAR.clone()) for _ in "xy"])
    assert_exact(got.a, exact_cdist(FAR, FAR))


def export_module():
    return torch.onnx.export(Model().eval(), (X, Y)).model_proto.SerializeToString()


def export_decomposed_program():
    program = torch.export.export(Model(), (X, Y)).run_decompositions()
    assert "calipers.cdist" in str(program.graph)
    return torch.onnx.export(program).model_proto.SerializeToString()


def export_through_torchscript():
    file = io.BytesIO()
    torch.onnx.export(Model().eval(), (X, Y), file, dynamo=False)
    return file.getvalue()


@pytest.mark.parametrize(
    "export", [export_module, export_decomposed_program, export_through_torchscript]
)
def test_onnx(export):
    session = onnxruntime.InferenceSession(export(), providers=["CPUExecutionProvider"])
    names = [node.name for node in session.get_inputs()]
    outputs = session.run(None, dict(zip(names, (X.numpy(), Y.numpy()), strict=True)))
    distances, angles = map(torch.from_numpy, outputs)
    assert_close(distances, exact_cdist(X, Y).float(), rtol=1e-5, atol=1e-5)
    assert_close(angles.numpy(), np.arccos(X.numpy().astype("float64") / 3), rtol=0, atol=1e-6)
    with served("cdist"):
        assert_exact(torch.cdist(FAR, FAR), exact_cdist(FAR, FAR))


def test_switching_leaves_nothing_in_a_trace():
    def switching(x):
        with calipers.enabled("div"):
            return x * len(calipers.enabled_operators())

    for pre_dispatch in (False, True):
        assert "calipers" not in make_fx(switching, pre_dispatch=pre_dispatch)(X).code


def test_a_saved_program_loads_after_importing_calipers_torch(tmp_path):
    far = 30000 + torch.arange(30.0)[:, None]
    program = torch.export.export(Model(), (far, far.clone())).run_decompositions()
    torch.export.save(program, tmp_path / "model.pt2")
    run_python(
        """
        import torch, calipers.torch
        far = 30000 + torch.arange(30.0)[:, None]
        model = torch.export.load("model.pt2").module()
        assert model(far, far)[0][0].tolist() == list(range(30))
        torch.cdist(far, far)
        assert not calipers.enabled_operators()
        assert {name for name, row in calipers.stats().items() if row["served"]} == {"cdist"}
        assert calipers.stats()["cdist"]["served"] == 1
        """,
        cwd=tmp_path,
    )
