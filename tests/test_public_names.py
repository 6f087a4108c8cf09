"""What `import pidnn` offers is the same to a program, a type checker and a reader of the reference."""

import ast
import re
from pathlib import Path

import needs
import pidnn


def test_a_type_checker_sees_the_names_that_a_program_gets():
    source = ast.parse(Path(pidnn.__file__).read_text("utf-8"))
    imports = next(node for node in source.body if isinstance(node, ast.If)).body
    assert {name.asname: line.module for line in imports for name in line.names} == pidnn._HOMES
    assert all(getattr(pidnn, name).__name__ == name for name in dir(pidnn))


def test_the_reference_has_a_row_for_every_public_name_and_no_other():
    first_cells = re.findall(r"(?m)^\| (`.*?) \|", (needs.ROOT / "docs/python.md").read_text("utf-8"))
    assert sorted(re.findall(r"`(\w+)`", " ".join(first_cells))) == pidnn.__all__


def test_help_lists_the_commands_in_the_order_of_the_work_and_cuts_none_short():
    listing = needs.cli("--help").stdout.partition("Commands:")[2]
    order = "demo plants excite identify analyze tune simulate serve hil run tell export benchmark schema"
    assert " ".join(re.findall(r"(?m)^  (\w+)", listing)) == order
    assert "..." not in listing
