"""ONNX's own node cases, at their own tolerances. With `-s`, each test prints its counts."""

import collections
import random

import pumice
import pytest
from cases import (
    PLANNED,
    all_cases,
    deciding_nodes,
    has_newest_opset,
    has_pinned_onnx,
    is_ordinary,
    known_failures,
    run_in_onnxruntime,
    run_in_pumice,
)

LEAST_ORDINARY_SHARE = 0.97
SAMPLE_SIZE = 50
ALLOWED_FALLBACKS = {"the operator runs on the host", "float64 runs on the CPU", PLANNED}


def run(names, device):
    """Just the cases in failures.txt may fail, and they must, so that the list only shrinks."""
    opened = pumice.Device(device)
    outcomes = {name: run_in_pumice(all_cases()[name], opened) for name in names}
    known = known_failures(device)

    failed = {name: outcome.failure for name, outcome in outcomes.items() if outcome.failure}
    new = [f"{name}: {failure}" for name, failure in failed.items() if name not in known]
    assert not new, "\n".join(new)
    assert not (known.keys() & outcomes.keys()) - failed.keys(), "take these off failures.txt"
    for name, outcome in outcomes.items():
        assert outcome.fallbacks <= ALLOWED_FALLBACKS, name
        if outcome.planned:
            assert outcome.planned <= deciding_nodes(all_cases()[name]), name
    return outcomes


def count(engine, outcomes):
    """Prints the counts. Gives how many cases pass, and what share of the ordinary ones."""
    passed = {name for name, outcome in outcomes.items() if not outcome.failure}
    ordinary = {name for name in outcomes if is_ordinary(all_cases()[name])}
    share = len(passed & ordinary) / len(ordinary)
    print(f"\n{engine}: {len(passed)} of {len(outcomes)} pass")
    print(f"  ordinary tensors: {len(passed & ordinary)} of {len(ordinary)}, {share:.1%}")
    older = {name for name in outcomes if not has_newest_opset(all_cases()[name])}
    print(f"  without the newest opset: {len(passed & older)} of {len(older)}")
    reasons = [reason for name in passed for reason in outcomes[name].fallbacks]
    for reason, cases in collections.Counter(reasons).items():
        print(f"  {cases} fall back: {reason}")
    return len(passed), share


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("vulkan", marks=pytest.mark.slow)], indirect=True
)
def test_every_case(device):
    passed, share = count(device, run(all_cases(), device))
    peer = {name: run_in_onnxruntime(case) for name, case in all_cases().items()}
    assert share >= LEAST_ORDINARY_SHARE
    assert passed > count("ONNX Runtime", peer)[0]


def test_a_sample_on_vulkan(vulkan):
    run(random.Random(0).sample(sorted(all_cases()), SAMPLE_SIZE), vulkan)


def test_the_host_computes_nothing_but_what_decides_a_shape_or_a_path(vulkan):
    shapes = ["test_center_crop_pad_crop_expanded", "test_range_float_type_positive_delta_expanded"]
    data = ["test_nonmaxsuppression_single_box", "test_unique_length_1"]
    outcomes = run(shapes + data, vulkan)
    assert [name for name, outcome in outcomes.items() if outcome.planned] == shapes


@pytest.mark.skipif(not has_pinned_onnx(), reason="another release of onnx has other cases")
def test_each_known_failure_is_a_case():
    assert not (known_failures("cpu") | known_failures("vulkan")).keys() - all_cases().keys()
