"""Unmodified networks train the same with the switch on and off."""

import contextlib
import itertools
import os
from functools import partial

import pytest
import torch
import torch.distributed as distributed
from torch import nn
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

import triton_kernels
from tests.support import DEVICE, recorded_launches
from tests.test_pytorch import random
from tests.test_tools import both_ways
from tiling.families.pad_maps import MODES


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up, self.head = nn.Conv2d(2, 4, 3, 2, 1), nn.Upsample(scale_factor=2), nn.Conv2d(6, 2, 1)

    def forward(self, x):
        return self.head(torch.cat([x, self.up(self.down(x).tanh())], 1))


class Patches(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.embed = nn.Linear(3, 3), nn.Linear(4, 2)

    def forward(self, x):
        return self.embed(self.mix(x).unfold(1, 4, 2))


def periodic():
    return nn.Sequential(*(nn.Conv2d(2, 2, 3, padding=1, padding_mode="circular") for _ in range(2)), nn.Tanh())


def reflected():
    return nn.Sequential(nn.Conv3d(2, 2, 1), nn.ReflectionPad3d(1), nn.Conv3d(2, 2, 3), nn.Tanh())


def train(build, shape, switch, seed=0, wrap=lambda model: model):
    """The gradients of each of three steps."""
    torch.manual_seed(0)
    model = wrap(build().to(DEVICE, torch.float64))
    optimizer, gradients = torch.optim.SGD(model.parameters(), lr=0.1), []
    torch.manual_seed(seed)
    with switch:
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(shape, dtype=torch.float64).to(DEVICE)).square().mean().backward()
            optimizer.step()
            gradients.append([parameter.grad.clone() for parameter in model.parameters()])
    return gradients


def check_training(build, shape, routed, **options):
    triton_kernels.routing(reset=True)
    ours = train(build, shape, triton_kernels.enabled(), **options)
    assert triton_kernels.routing() == (routed, {})
    torch.testing.assert_close(ours, train(build, shape, contextlib.nullcontext(), **options), rtol=1e-12, atol=1e-14)


UNET = UNet, (2, 2, 8, 8), {"upsample_nearest2d": 3, "upsample_nearest2d_backward": 3}


@pytest.mark.parametrize(
    ("build", "shape", "routed"),
    [
        UNET,
        (periodic, (2, 2, 6, 7), {"_pad_circular": 6}),
        (reflected, (2, 2, 4, 4, 5), {"reflection_pad3d": 3, "reflection_pad3d_backward": 3}),
        (Patches, (2, 11, 3), {"unfold_backward": 3}),
    ],
)
def test_training(build, shape, routed):
    check_training(build, shape, routed)


def check_shards():
    """Three channels do not divide among the ranks."""
    mesh, x = init_device_mesh(DEVICE, (2,)), random(2, 3, 3, 4)
    calls = [lambda module, x, mode=mode: module.pad(x, (1, 2, 1, 0), mode) for mode in MODES]
    calls += [lambda module, x, mode=mode: module.interpolate(x, 5, mode=mode) for mode in ("nearest", "bilinear")]
    for call, module, axis in itertools.product(calls, (triton_kernels, nn.functional), range(3)):
        expected = both_ways(partial(call, nn.functional), x)
        part = distribute_tensor(x, mesh, [Shard(axis)]).requires_grad_()
        with triton_kernels.enabled(), recorded_launches() as launches:
            y = call(module, part)
            (grad,) = torch.autograd.grad(y, part, distribute_tensor(random(*y.shape), mesh, y.placements))
        assert len(launches) == 2
        assert axis == 2 or y.placements == grad.placements == part.placements
        torch.testing.assert_close((y.full_tensor(), grad.full_tensor()), expected)


def _worker(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    check_training(*UNET, seed=rank, wrap=nn.parallel.DistributedDataParallel)
    if DEVICE == "cpu":  # gloo gathers no shards of a GPU
        check_shards()
    distributed.destroy_process_group()


@pytest.mark.slow
def test_distributed_data_parallel_and_dtensor(tmp_path):
    torch.multiprocessing.spawn(_worker, (tmp_path / "store",), nprocs=2)  # raises if a worker's check fails
