"""Which variant is which, in a terminal."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from sarto.configs.loading.variants import Vary, combinations
from sarto.launcher.compare.settings import differences, short_names, written
from sarto.launcher.monitor.status.snapshot import Status
from sarto.launcher.monitor.status.view import state_text
from sarto.launcher.terminal import one_line


def variants_view(vary: Vary, statuses: Sequence[Status] = ()) -> Table:
    states = {status["name"].rpartition("/")[2]: status["state"] for status in statuses}
    variants = combinations(vary)
    columns = dict(differences(variants))
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in ("Variant", *(["State"] if states else []), *short_names(list(columns)).values()):
        table.add_column(Text(one_line(heading)), overflow="fold")
    for number in range(1, len(variants) + 1):
        state = [state_text(states.get(str(number), "deleted"))] if states else []
        table.add_row(
            str(number), *state, *(Text(one_line(written(c[number - 1]))) for c in columns.values())
        )
    return table
