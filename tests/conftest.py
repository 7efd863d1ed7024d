import os

import hypothesis
import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported

from tests.support import ON_GPU, launch_style

# On a GPU nearly every example is a compile, so there are fewer. EXAMPLES sets up a longer search.
hypothesis.settings.register_profile(
    "tilebridge",
    max_examples=int(os.environ.get("EXAMPLES", 4 if ON_GPU else 60)),
    derandomize="EXAMPLES" not in os.environ,
    database=None,
    phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],  # shrinking reruns slow launches for minutes
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("tilebridge")


@pytest.fixture
def tuned():
    """Small tensors get the tiles that large ones get on a GPU."""
    with launch_style("tuned"):
        yield
