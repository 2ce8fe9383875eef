"""The quantised, recurrent, signal, n-gram and com.microsoft operators survive a damaged node."""

import onnx
import pytest
import test_microsoft_operators as microsoft
import test_quantised_operators as quantised
import test_sequence_operators as sequence
from pumice.diagnostics import reference
from random_nodes import Dice, ngrams
from test_operator_errors import damage, outcome

FAMILIES = {
    "microsoft": microsoft.NODES,
    "ngrams": {seed: ngrams(Dice(seed)) for seed in range(8)},
    "quantised": quantised.NODES,
    "recurrent": sequence.LAYERS,
    "signal": sequence.SIGNALS,
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_damaged_node_runs_or_is_refused(family):
    device, refused = reference(), 0
    for seed, node in enumerate([*FAMILIES[family].values()] * 10):
        model, feed = onnx.load_from_string(node.model), dict(node.feed)
        damage(Dice(seed), model, feed)
        refused += outcome(model, feed, device) is None
    assert refused > 0
