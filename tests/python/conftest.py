import os
import shutil

import numba
import pytest

import usher
from usher import _launch, _numba_entry

HAS_TOOLKIT = bool(shutil.which("nvcc")) or os.path.isdir("/usr/local/cuda")
USES_TOOLKIT = HAS_TOOLKIT and os.environ.get("USHER_QUICK_TESTS") != "ON"
ON_GPU = pytest.param("gpu", marks=pytest.mark.gpu)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and usher.gpu_count() == 0:
        pytest.skip("there is no GPU")
    if item.get_closest_marker("toolkit") and not USES_TOOLKIT:
        pytest.skip("USHER_QUICK_TESTS is on" if HAS_TOOLKIT else "there is no CUDA toolkit")


class Rig:
    """Three participants, and the way in which their kernels are run."""

    def __init__(self, arbiter, mode):
        self.arbiter = arbiter
        self.mode = mode
        self.jit = (lambda function: function) if mode == "interpreter" else numba.njit
        if mode == "gpu":
            arbiter.split_gpu(0, 2)
        else:
            arbiter.attach_cpu(2)
            arbiter.attach_cpu(1)
        arbiter.attach_cpu(1)
        self.participants = arbiter.participants

    def run(self, kernel, *args):
        self.arbiter.launch(kernel, *args, threads_per_block=64, blocks_per_multiprocessor=1)
        self.arbiter.wait()

    def run_and_compile(self, kernel, *args):
        """With the CUDA toolkit, the kernel is also compiled and linked for the oldest GPU."""
        self.run(kernel, *args)
        if self.mode == "numba" and USES_TOOLKIT:
            from usher import _numba_gpu

            bound = [_launch._bind(self.arbiter, value, self.participants[0]) for value in args]
            slots, block = _numba_entry.pack(bound)
            assert _numba_gpu.compile_kernel(kernel, slots, len(block), 75, [])[:4] == b"\x7fELF"


@pytest.fixture
def arbiter():
    made = usher.Arbiter(heartbeat_limit=60)
    yield made
    made.close()


@pytest.fixture(params=["interpreter", "numba", ON_GPU])
def rig(request, arbiter):
    return Rig(arbiter, request.param)
