"""The emulator runs right kernels rightly and catches seeded faults, and the tools built on it notice them too."""

import re
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl

import ptx_emulator
from benchmarks import machine_code, sampling, traffic, workloads
from ptx_emulator import Fault, ptx
from tests.emulating import emulated
from tests.support import assert_right, operand_of, run
from tilebridge.cases.case import Case
from tiling.gpu.launches import View
from triton_kernels import launch_cache

BLOCK = 4096


@triton.jit
def copy(x, y, count, BUG: tl.constexpr, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < count
    if BUG == "load past the end":
        values = tl.load(x + index)
    elif BUG == "false alignment":
        values = tl.load(x + tl.multiple_of(index + 1, 16), index < count - 16, 0)
    elif BUG == "every eighth":
        values = tl.load(x + index * 8, inside)
    elif BUG == "by way of an index":
        values = tl.load(x + tl.load(x + tl.program_id(0)).to(tl.int32) + index, inside)
    elif BUG == "unknown instruction":
        values = tl.exp(tl.load(x + index, inside))
    elif BUG == "turned twice":
        values = tl.reshape(tl.load(x + tl.trans(tl.reshape(index, 64, 64))).trans(), BLOCK)
    else:
        values = tl.load(x + index, inside)
    tl.store(y + index - (16 if BUG == "store before the start" else 0), values, inside)


def copied(bug, count=2 * BLOCK + 16, grid=None):
    x, y = torch.arange(count, dtype=torch.float32), torch.zeros(count)
    copy[grid or (triton.cdiv(count, BLOCK),)](x, y, count, bug, BLOCK)
    return x, y


@pytest.mark.parametrize(("bug", "count"), [("", 2 * BLOCK + 16), ("", 77), ("turned twice", 2 * BLOCK)])
def test_a_right_kernel_gives_the_right_result(bug, count):
    assert torch.equal(*emulated(copied, bug, count))


@pytest.mark.parametrize(
    ("bug", "error", "message"),
    [
        ("load past the end", Fault, "ld.global.* leaves every tensor"),
        ("store before the start", Fault, "st.global.* leaves every tensor"),
        ("false alignment", Fault, "misaligned"),
        ("unknown instruction", NotImplementedError, "lacks `ex2"),
    ],
)
def test_a_seeded_fault_is_caught(bug, error, message):
    with pytest.raises(error, match=message):
        emulated(copied, bug)


def test_a_grid_that_a_gpu_refuses_is_caught():
    with pytest.raises(Fault, match="too large"):
        emulated(copied, "", 2 * BLOCK + 16, (1, 65536))


def handwritten(body):
    """Runs one warp of PTX that stores to the 32 words at `%rd1`."""
    text = ".entry k(.param .u64 p) { .reg .b32 %r<4>; .reg .b64 %rd<3>; ld.param.b64 %rd1, [p];"
    text += "mov.u32 %r1, %tid.x; mad.wide.u32 %rd1, %r1, 4, %rd1;"
    words = torch.zeros(32)
    parameters = words.data_ptr().to_bytes(8, "little")
    kernel = ptx.parse(f"{text} {body} st.global.b32 [%rd1], %r2; ret; }}")
    ptx_emulator.run(ptx_emulator.Launch(kernel, b"", (1, 1, 1), 32, 128, parameters, [words]))
    return words


def test_what_nothing_wrote_is_junk():
    assert handwritten("mov.b32 %r2, 0f3F800000;").eq(1).all()
    assert handwritten("").isnan().all()
    assert handwritten("shl.b32 %r3, %r1, 2; ld.shared.b32 %r2, [%r3];").isnan().all()
    with pytest.raises(Fault, match="leaves shared memory"):
        handwritten("shl.b32 %r3, %r1, 2; ld.shared.b32 %r2, [%r3+4];")


def run_as_if_aligned():
    case = Case.of("upsample_nearest", dtype="float32", input_shape=(2, 5, 9, 16), output_size=(18, 32))
    operand = torch.zeros(1 + operand_of(case).numel())[1:].view(case.problem.operand_shape)
    with mock.patch.object(launch_cache, "_view", lambda tensor: View(tensor.stride(), aligned=True)):
        assert_right(case, operand, run(case, operand, style="tuned"))


def test_our_kernel_with_a_fault_that_the_interpreter_cannot_see():
    with pytest.raises(Fault, match="misaligned"):
        emulated(run_as_if_aligned)


def launch_of_a_copy(bug):
    count, launches = 2**23, []
    x, y = torch.empty(8 * count), torch.empty(count)
    with triton.runtime.driver.active.diverted(launches.append):
        copy[(count // BLOCK,)](x, y, count, bug, BLOCK)
    return launches[0], 2 * y.nbytes, y.nbytes


def counts_of_a_copy(bug):
    return traffic.count(*launch_of_a_copy(bug))


def instructions_counted_and_disassembled():
    cubin = launch_of_a_copy("every eighth")[0].cubin
    names = re.findall(r"/\*[0-9a-f]{4,6}\*/\s+(?:@\S+ )?\s*([A-Z]+)", machine_code.cuobjdump(cubin, "-sass"))
    return machine_code.MachineCode.of(cubin).instructions, len(names) - names.count("NOP")


def test_instructions_are_counted_as_the_disassembler_lists_them():
    counted, disassembled = emulated(instructions_counted_and_disassembled)
    assert counted == disassembled > 50


def batches_of_a_copy(bug):
    return machine_code.MachineCode.of(launch_of_a_copy(bug)[0].cubin).batches


def test_a_load_that_waits_for_another_is_a_second_batch():
    assert [emulated(batches_of_a_copy, bug) for bug in ("", "by way of an index")] == [1, 2]


def test_a_plain_copy_counts_as_one():
    counts = emulated(counts_of_a_copy, "")
    assert [counts[name] for name in ("l1", "l2", "dram", "trips")] == pytest.approx([1] * 4, abs=0.001)
    assert (counts["faults"], counts["load_bits"], counts["store_bits"]) == ([], [128], [128])
    assert 0 < counts["issue"] < 0.5


def test_a_strided_copy_pays_for_whole_sectors():
    counts = emulated(counts_of_a_copy, "every eighth")
    assert [counts["l2"], counts["dram"]] == pytest.approx([4.5, 4.5], abs=0.001)  # eight for the load, and one
    assert {"l2", "dram"} <= set(counts["faults"])


def sampled_with(bug, name, platform):
    def faulty(launch, programs, observer):
        _, result, *table = launch.tensors
        if bug == "twice":
            programs = [*programs, programs[1]]
        elif bug == "blocks swapped":
            table[0].copy_(table[0].view(launch.grid[1], -1).flip(0).flatten())
        ptx_emulator.run(launch, programs[:-1] if bug == "no last" else programs, observer)
        if bug == "off by two ulps":
            result[(0,) * result.dim()] *= 1 + 2 * torch.finfo(result.dtype).eps

    workload = next(w for w in workloads.models() if w.name == name)
    with mock.patch.object(sampling, "run", faulty), mock.patch.object(launch_cache, "_cache", {}):
        return sampling.measure(workload, platform)["faults"]


@pytest.mark.parametrize(
    ("bug", "name", "platform", "fault"),
    [
        ("off by two ulps", "fpn_odd", None, "1 wrong elements"),
        ("off by two ulps", "univnet_hop", None, "1 wrong elements"),
        ("twice", "univnet_hop", None, "stored twice"),
        ("no last", "univnet_hop", None, "last element"),
        ("blocks swapped", "univnet_hop", "ascend910b2", "leaves its block"),
    ],
)
def test_sampling_notices_a_seeded_fault(bug, name, platform, fault):
    assert fault in emulated(sampled_with, bug, name, platform)[0]
