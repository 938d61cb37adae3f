"""A small table in two layouts, and commands that predict in this process."""

import json

from typer.testing import CliRunner

from sarto.launcher.cli import app

WORDS = {"yes": "хорошо good", "no": "плохо bad"}
ROWS = [(f"r{n}", f"{WORDS[label]} {n}", label) for n, label in enumerate(["yes", "no", "no"] * 8)]
LABELS = [label for _, _, label in ROWS]
ODD = {"delimiter": "^", "header": False, "skip_lines": 1, "encoding": "cp1251", "quoting": False}


def write_odd(path, rows):
    """Nothing of this can be detected. The longest column is not the text."""
    lines = [f'{label}^"a note on the row {key} that runs on^{text}^{key}' for key, text, label in rows]
    path.write_bytes("\n".join(["Exported^on^a^Monday", *lines, ""]).encode("cp1251"))
    return path


def sarto(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def predict(*arguments, stdin=None):
    return [json.loads(line) for line in sarto("predict", *arguments, stdin=stdin).stdout.splitlines()]


def column(rows, name):
    return [row.get(name) for row in rows]
