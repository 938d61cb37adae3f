"""A table as Markdown, CSV and LaTeX. Whatever a cell holds stays text in each."""

import re
from collections.abc import Sequence

from sarto.corpus.safe_lines import csv_line
from sarto.jobs.reporting.table import Cell, Table
from sarto.launcher.terminal import one_line

# Besides inline syntax: what makes a list, a rule or a link of bare text.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#@]|^[-+=]|^\d+[.)](?= |$)|:(?=\S)|(?<=www)\.")
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        # After a row's end, a bracket or a star would be read as an argument of it.
        **{sign: f"{{{sign}}}" for sign in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "–": "--",
        "→": r"$\to$",
        "×": r"$\times$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "§": r"\S{}",
    }
)


def to_markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = [":--" if i < table.text_columns else "--:" for i in range(len(table.header))]
    rows = [
        [f"**{_markdown(c.text)}**" if c.strong else _markdown(c.text) for c in row] for row in table.rows
    ]
    grid = "\n".join(map(line, [list(map(_markdown, table.header)), rule, *rows]))
    return "\n\n".join([f"**{_markdown(table.title)}**", grid, *map(_markdown, table.notes)]) + "\n"


def to_csv(table: Table) -> str:
    """One figure a column, so that a spreadsheet can compute with them."""

    def values(cell: Cell) -> dict[str, str | float | None]:
        return cell.values or {"": cell.text}

    columns = [
        (i, key)
        for i in range(len(table.header))
        for key in {k: 0 for row in table.rows for k in values(row[i])}
    ]
    header = [f"{table.header[i]} {key}" if key else table.header[i] for i, key in columns]
    rows = [[values(row[i]).get(key) for i, key in columns] for row in table.rows]
    lines: list[Sequence[object]] = [header, *rows]
    return "".join(csv_line(one_line(v) if isinstance(v, str) else v for v in row) for row in lines)


def to_latex(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return "    " + " & ".join(cells) + r" \\"

    rows = [
        [rf"\textbf{{{_latex(c.text)}}}" if c.strong else _latex(c.text) for c in row] for row in table.rows
    ]
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"  \centering",
        rf"  \begin{{tabular}}{{{('l' * table.text_columns).ljust(len(table.header), 'r')}}}",
        r"    \toprule",
        line(list(map(_latex, table.header))),
        r"    \midrule",
        *map(line, rows),
        r"    \bottomrule",
        r"  \end{tabular}",
        rf"  \caption{{{_latex(' '.join([f'{table.title}.', *table.notes]))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", one_line(text))


def _latex(text: str) -> str:
    return one_line(text).translate(_LATEX)
