"""Writes docs/operators.md's table from the library's own, and fails if that changed it."""

import itertools
from pathlib import Path

import onnx
import pytest
from cases import has_pinned_onnx
from pumice import diagnostics

PAGE = Path(__file__).resolve().parents[2] / "docs" / "operators.md"
MARKER = "<!-- tests/conformance/test_operator_table.py writes the rest of this page. -->\n"
COLUMNS = 3


def table(operators):
    cells = [f"`{operator.name}` | {operator.since}" for operator in operators]
    height = -(-len(cells) // COLUMNS)
    columns = [cells[start : start + height] for start in range(0, len(cells), height)]
    rows = itertools.zip_longest(*columns, fillvalue=" | ")
    header = ["| Operator | From " * len(columns) + "|", "|---|--:" * len(columns) + "|"]
    return "\n".join(header + [f"| {' | '.join(row)} |" for row in rows])


def generated():
    # The "mnn" domain is what that format's reader translates into, and no ONNX file has it.
    operators = [operator for operator in diagnostics.operators() if operator.domain != "mnn"]
    sections = [
        f"## {f'`{domain}`' if domain else 'The standard domain'}\n\n{table(members)}"
        for domain, members in itertools.groupby(operators, lambda operator: operator.domain)
    ]
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    missing = standard - {operator.name for operator in operators if not operator.domain}
    heading = f"## Missing from opset {onnx.defs.onnx_opset_version()}"
    sections.append(f"{heading}\n\n" + "\n".join(f"- `{name}`" for name in sorted(missing)))
    return "\n" + "\n\n".join(sections) + "\n"


@pytest.mark.skipif(not has_pinned_onnx(), reason="another release of onnx has other operators")
def test_the_operator_table_is_current():
    prose, _, listed = PAGE.read_text().partition(MARKER)
    if listed != generated():
        PAGE.write_text(prose + MARKER + generated())
    assert listed == generated(), "docs/operators.md was out of date: commit the new one"
