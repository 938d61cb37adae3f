import subprocess
import sys

PROGRAM = """
import contextlib, gc, sys
usual = gc.get_threshold()
from sarto.launcher import api
from sarto.launcher.cli import main
assert gc.get_threshold() == usual
with contextlib.suppress(SystemExit):
    main()
assert gc.isenabled() and gc.get_threshold() > usual
"""


def test_the_command_collects_less_often_and_a_program_that_imports_sarto_does_not():
    ran = subprocess.run([sys.executable, "-c", PROGRAM, "--version"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
