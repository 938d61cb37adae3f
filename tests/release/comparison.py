"""What "still there" means: later code may add keys, and may neither drop nor change one."""

import math

from prometheus_client.parser import text_string_to_metric_families


def assert_kept(released, today, tolerance=1e-9):
    assert released, "the release gave nothing to compare with"
    lines = list(_differences(released, today, "", tolerance))
    assert not lines, f"{len(lines)} differences from the release:\n" + "\n".join(lines[:30])


def _differences(released, today, path, tolerance):
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from _differences(value, today[key], f"{path}[{key!r}]", tolerance)
            else:
                yield f"{path}[{key!r}] is gone"
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for number, pair in enumerate(zip(released, today, strict=True)):
            yield from _differences(*pair, f"{path}[{number}]", tolerance)
    elif isinstance(released, float) and isinstance(today, int | float):
        if not math.isclose(released, today, rel_tol=tolerance, abs_tol=tolerance):
            yield f"{path} was {released}, and is {today}"
    elif released != today:
        yield f"{path} was {released!r:.300}, and is {today!r:.300}"


def with_wider_intervals(released, today):
    """A release's intervals were too narrow at the edge of a scale. Today's may be wider, never narrower."""
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        return list(map(with_wider_intervals, released, today))
    if not (isinstance(released, dict) and isinstance(today, dict)):
        return released
    kept = {key: with_wider_intervals(value, today.get(key)) for key, value in released.items()}
    if (
        kept.keys() & {"mean", "difference"}
        and (old := kept.get("interval"))
        and (new := today.get("interval"))
    ):
        kept["interval"] = [min(old[0], new[0]), max(old[1], new[1])]
    return kept


def assert_keys_kept(released, today):
    """For JSON whose values change from one moment to the next."""
    assert released, "the release gave nothing to compare with"
    gone = keys_in(released) - keys_in(today)
    assert not gone, f"keys of the release are gone: {sorted(gone)}"


def keys_in(value, path=""):
    """The path of every key, such as `.jobs[].id`."""
    if isinstance(value, dict):
        return {
            found
            for key, item in value.items()
            for found in (f"{path}.{key}", *keys_in(item, f"{path}.{key}"))
        }
    if isinstance(value, list):
        return {found for item in value for found in keys_in(item, f"{path}[]")}
    return set()


def dashboards(then, now):
    """The pages that the release's dashboard links to and the same addresses today, without their wording."""
    pages = then.dashboard()
    return _without_wording(pages), _without_wording(now.dashboard(list(pages)))


def _without_wording(pages):
    kept = {path: {"status": page["status"], "type": page["type"]} for path, page in pages.items()}
    return kept | {"metrics": _metrics_in(pages["/metrics"]["text"])}


def _metrics_in(text):
    """Each metric's type, and the labels of each of its series."""
    return {
        family.name: {
            "type": family.type,
            "series": {str(sorted(sample.labels.items())): True for sample in family.samples},
        }
        for family in text_string_to_metric_families(text)
    }
