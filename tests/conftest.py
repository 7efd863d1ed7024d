import gc
import os

import hypothesis
import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported

os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")  # a tenth of each compile
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "0"  # spares Inductor a C++ compile for each instruction set
os.environ["TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS"] = "0"  # too few compiles to pay for that

from tests.support import ON_GPU

torch.set_num_threads(1)  # the tests run side by side
gc.set_threshold(50_000)  # Triton makes millions of short-lived objects

# On a GPU nearly every example is a compile, so there are fewer. EXAMPLES sets up a longer search.
hypothesis.settings.register_profile(
    "tilebridge",
    max_examples=int(os.environ.get("EXAMPLES", 2 if ON_GPU else 20)),
    derandomize="EXAMPLES" not in os.environ,
    database=None,
    phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],  # shrinking reruns slow launches for minutes
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("tilebridge")


@pytest.fixture
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
