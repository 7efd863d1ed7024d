"""The memory watch catches each kind of fault, shown by seeding it into the kernel."""

import pytest
import triton.language as tl

from tests.memory_watch import MemoryFault, watched
from tests.support import ON_GPU, assert_right, operand_of, run
from tilebridge.cases.case import Case
from triton_kernels.kernels import gather, terms

pytestmark = pytest.mark.skipif(ON_GPU, reason="it hooks the interpreter")

CASE = Case.of("circular_pad_grad", dtype="float32", input_shape=(2, 3, 5, 6), pad=(1, 1, 1, 1))
TARGETS, LOAD = gather.targets, terms.load


def load_past_the_view(pointer, mask, *rest):
    return LOAD(pointer + 1, mask, *rest)


def load_unmasked(pointer, mask, *rest):
    return LOAD(pointer, mask | (mask == 0), *rest)


def store_past_the_end(result, *rest):
    return TARGETS(result + 1, *rest)


def store_twice(*arguments):
    pointer, owned = TARGETS(*arguments)
    tl.store(pointer, 0.0, owned)
    return pointer, owned


def store_unmasked(result, owned, *rest):
    return TARGETS(result, owned | (owned == 0), *rest)


def store_too_little(*arguments):
    pointer, owned = TARGETS(*arguments)
    return pointer, owned & (pointer.to(tl.int64) % 64 != 0)


def sliced_operand():
    """A view with other elements of its storage on both sides of each row."""
    wider = Case.of(CASE.op, **CASE.keywords() | {"input_shape": (2, 3, 5, 8)})
    return operand_of(wider)[..., 1:-1]


@pytest.mark.parametrize("style", ["plain", "tuned"])
@pytest.mark.parametrize(
    ("module", "name", "bug", "message"),
    [
        (terms, "load", load_past_the_view, "load lies outside"),
        (terms, "load", load_unmasked, "load lies outside"),
        (gather, "targets", store_past_the_end, "store lies outside"),
        (gather, "targets", store_twice, "stored twice"),
        (gather, "targets", store_unmasked, "stored twice"),
        (gather, "targets", store_too_little, "never stored"),
    ],
)
def test_a_bad_access_is_caught(monkeypatch, module, name, bug, message, style):
    monkeypatch.setattr(module, name, bug)
    with watched(), pytest.raises(MemoryFault, match=message):
        run(CASE, sliced_operand(), style)


def test_a_used_masked_off_value_is_caught(monkeypatch):
    monkeypatch.setattr(terms, "load", lambda pointer, mask, *rest: tl.load(pointer, mask))
    operand = sliced_operand()
    assert_right(CASE, operand, run(CASE, operand))  # the interpreter alone hides it
    with watched(), pytest.raises(AssertionError, match="wrong, first at"):
        assert_right(CASE, operand, run(CASE, operand))
