"""Random graphs against ONNX Runtime. `python random_graphs.py SEED` prints one that fails."""

import numpy as np
import pumice
import pytest
from harness import onnxruntime_session
from random_graphs import generate

BATCH = 100


def check(seed, device):
    proto, feed = generate(seed)
    data = proto.SerializeToString()
    session, peer = pumice.InferenceSession(data, device=device), onnxruntime_session(data)
    negated = {name: np.asarray(-x) if x.dtype.kind == "f" else x for name, x in feed.items()}
    for inputs in (feed, negated, feed):
        for ours, right in zip(session.run(None, inputs), peer.run(None, inputs), strict=True):
            # The inputs are near 1, so a result that cancels to less has their rounding errors.
            limit = 1e-4 * max(1, np.abs(right).max())
            np.testing.assert_allclose(ours, right, rtol=0, atol=limit, strict=True)


def check_all(seeds, device):
    failures = {}
    device = pumice.Device(device)  # its own, since a device keeps every pipeline
    for seed in seeds:
        try:
            check(seed, device)
        except (AssertionError, pumice.Error) as error:
            failures[seed] = str(error)
    assert not failures


def test_a_few(device):
    check_all(range(500 if device == "cpu" else 20), device)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 5000, BATCH))
def test_five_thousand(device, first):
    check_all(range(first, first + BATCH), device)
