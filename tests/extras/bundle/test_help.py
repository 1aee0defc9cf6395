import subprocess
import sys

HELP = """
import sys
from pytest_reproseed.cli import main
try:
    main(["--help"])
finally:
    print([name for name in sys.modules if name.startswith(("pytest_reproseed.extras", "pydantic"))])
"""


def test_the_list_of_commands_loads_none_of_the_extras():
    printed = subprocess.check_output([sys.executable, "-c", HELP], text=True)
    assert "capture" in printed
    assert printed.splitlines()[-1] == "[]"
