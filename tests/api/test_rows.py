import numpy as np
import pytest

from linkpilot.api import Outcomes, RejectedRowsWarning

# What `~` makes of Python's True and False.
NOT_TRUE, NOT_FALSE = -2, -1


@pytest.mark.parametrize(
    ("truths", "inverted", "ones"),
    [
        (True, NOT_TRUE, [1, 1]),
        (False, NOT_FALSE, [0, 0]),
        ([True, False], [NOT_TRUE, NOT_FALSE], [1, 0]),
        ([True, np.False_], [NOT_TRUE, ~np.False_], [1, 0]),
        (np.array([False, True]), ~np.array([False, True]), [0, 1]),
    ],
)
def test_an_inverted_boolean_counts_as_its_negation(truths, inverted, ones):
    others = [1 - each for each in ones]
    acked = Outcomes([1, 2], 0, acks=truths, nacks=inverted)
    failed = Outcomes([1, 2], 0, acks=inverted, nacks=truths)
    assert acked.acks.tolist() == failed.nacks.tolist() == ones
    assert acked.nacks.tolist() == failed.acks.tolist() == others


@pytest.mark.parametrize(
    ("acks", "nacks"), [(True, -1), (False, -2), (1, -2), (False, 0.5), (False, -1.0), (None, -1)]
)
def test_other_negative_counts_are_rejected(client, acks, nacks):
    with pytest.warns(RejectedRowsWarning):
        assert client.step("lte", outcomes=Outcomes([1], 0, acks=acks, nacks=nacks)).rejected
