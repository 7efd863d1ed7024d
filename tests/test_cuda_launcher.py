"""Triton's own launcher, which it builds from C, hands CUDA the launch that the emulator is given.

`python -m tests.test_cuda_launcher FOLDER` launches through a stand-in for libcuda, which it builds in that folder.
"""

import ctypes
import re
import subprocess
import sys
from pathlib import Path

import pytest
import triton
from triton.backends.nvidia import driver as nvidia

import ptx_emulator
from tests.support import assert_right, python, without_a_gpu
from tests.test_large import SMALL, check_far_views
from tests.variants import VARIANTS

FUNCTION = 0xF00D
# One of each tile, and one with a table of blocks.
CHOSEN = list({"blocks" if variant.platform else variant.tile: variant for variant in VARIANTS}.values())
LIBCUDA = """
void (*on_launch)(void *, void *, void *);
int cuLaunchKernelEx(void *config, void *function, void *values) { on_launch(config, function, values); return 0; }
int cuPointerGetAttribute(void **on_device, int attribute, void *pointer) { *on_device = pointer; return 0; }
int cuCtxGetCurrent(void **context) { *context = context; return 0; }
"""
ON_LAUNCH = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_uint), ctypes.c_size_t, ctypes.POINTER(ctypes.c_size_t))


def stand_in_libcuda(folder):
    """Every other function that Triton names succeeds, and does nothing."""
    names = re.compile(r"\b(cu[A-Z]\w+)\(")
    sources = "".join(path.read_text() for path in Path(nvidia.__file__).parent.glob("driver.*"))
    others = set(names.findall(sources)) - set(names.findall(LIBCUDA))
    code = LIBCUDA + "".join(f"int {name}{suffix}() {{ return 0; }}\n" for name in others for suffix in ("", "_v2"))
    library = folder / "libcuda.so.1"
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", library]
    subprocess.run(command, input=code, text=True, check=True)
    triton.knobs.nvidia.libcuda_path = str(folder)
    return ctypes.CDLL(str(library))


class DriverWithTritonsLauncher(ptx_emulator.EmulatedDriver):
    """Emulates each launch with the parameters that reached libcuda."""

    def __init__(self, folder):
        super().__init__()
        self.hook = ctypes.c_void_p.in_dll(stand_in_libcuda(folder), "on_launch")
        self.cuda_utils, self.launches = nvidia.CudaUtils(), 0

    def __getattr__(self, name):
        return getattr(self.cuda_utils, name)

    def launcher_cls(self, source, metadata):
        emulated, real = super().launcher_cls(source, metadata), nvidia.CudaLauncher(source, metadata)

        def both(x, y, z, stream, cubin, *rest):
            launches, received = [], []
            with self.diverted(launches.append):
                emulated(x, y, z, stream, cubin, *rest)
            (launch,) = launches
            assert len(rest[4:]) == len(launch.kernel.parameters) - 2, "constants cost time at every launch"

            @ON_LAUNCH
            def on_launch(config, function, values):
                parameters = b"".join(ctypes.string_at(value, 8) for value in values[: len(launch.kernel.parameters)])
                received.append(([function, *config[:7]], parameters))

            self.hook.value = ctypes.cast(on_launch, ctypes.c_void_p).value
            real(x, y, z, stream, FUNCTION, *rest)
            ((sizes, launch.parameters),) = received
            assert sizes == [FUNCTION, *launch.grid, launch.threads, 1, 1, metadata.shared]
            ptx_emulator.run(launch)
            self.launches += 1

        return both


@pytest.mark.slow
@without_a_gpu
def test_what_reaches_libcuda_gives_the_right_results(tmp_path):
    finished = python("-m", "tests.test_cuda_launcher", tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert int(finished.stdout) == len(CHOSEN) + 1


if __name__ == "__main__":
    driver = DriverWithTritonsLauncher(Path(sys.argv[1]))
    for variant in CHOSEN:
        operand = variant.operand()
        assert_right(variant.case, operand, variant.run(operand))
    check_far_views(*SMALL[0], "tuned")  # with 64-bit parameters
    print(driver.launches)
