import csv
import io
import re

from markdown_it import MarkdownIt

from sarto.jobs.reporting.table import Cell, Table, between, spread
from sarto.launcher.report.formats import to_csv, to_latex, to_markdown
from sarto.launcher.terminal import one_line


def table_of(labels):
    rows = [[Cell(label), spread(0.69164, 0.005), between((0.654, 0.726))] for label in labels]
    return Table("name", labels[0], ["Label", "F1", "95% CI"], rows, labels)


def test_markdown_renders_every_label_as_itself(odd_labels):
    labels = [*odd_labels, "a\nb | c", "&amp; ~~d~~ \\", "# e", "- f", "12. g", "![h](i)", "___"]
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(to_markdown(table_of(labels)))
    inlines = [
        [child for child in token.children if child.content] for token in tokens if token.type == "inline"
    ]
    assert {child.type for children in inlines for child in children} == {"text"}
    texts = ["".join(child.content for child in children) for children in inlines]
    shown = list(map(one_line, labels))
    assert (texts[0], texts[4 : -len(labels) : 3], texts[-len(labels) :]) == (shown[0], shown, shown)


def test_csv_has_one_number_a_column_and_no_formula():
    assert list(csv.reader(io.StringIO(to_csv(table_of(["=1+1"]))))) == [
        ["Label", "F1", "F1 sd", "95% CI low", "95% CI high"],
        ["'=1+1", "69.164", "0.5", "65.4", "72.6"],
    ]


def test_latex_takes_no_command_from_a_label(odd_labels):
    def commands(labels):
        return set(re.findall(r"\\[a-zA-Z]+", to_latex(table_of(labels))))

    assert commands([*odd_labels, "^^5c ~"]) - commands(["plain"]) == {
        rf"\text{name}" for name in ("backslash", "less", "greater", "bar", "asciicircum", "asciitilde")
    }
    row = r"\textbackslash{}input\{x\} 5\% \& \$a\_b\$ & 69.16 $\pm$0.50 & 65.4--72.6 \\"
    assert row in to_latex(table_of(odd_labels))
