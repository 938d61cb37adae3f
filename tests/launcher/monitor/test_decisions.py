"""What the administrator's views decide, apart from Slurm."""

import os
import time
from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from sarto.configs.errors import InputError
from sarto.launcher.monitor.queue.filters import parse_filter
from sarto.launcher.monitor.queue.period import Period, parse_period
from sarto.launcher.monitor.sheet import shorten
from sarto.launcher.monitor.usage.totals import report_usage
from sarto.launcher.monitor.why.advice import advise, outcome
from sarto.launcher.monitor.why.explanation import Explanation
from sarto.launcher.monitor.why.fit import fit_job
from sarto.launcher.monitor.why.view import why_sheet
from sarto.slurm.query.nodes import Node
from sarto.slurm.query.sacct import FIELDS, AccountedJob, parse_attempts
from sarto.slurm.query.squeue import JobRequest, QueuedJob

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)

HOUR, GIB = 3600, 2**30
START = 490_000 * HOUR
TRY = AccountedJob(
    *(
        "1",
        "n",
        "u",
        "a",
        ("p",),
        "COMPLETED",
        START,
        START + HOUR,
        HOUR,
        90 * 60,
        8,
        0,
        32 * GIB,
        24 * GIB,
        None,
    ),
    eligible=START - 60,
    cpu_seconds=7 * HOUR,
)
NODE = Node("n1", "mixed", True, 8, 4, 8192, {"a100": 2}, 1, ("ib",), None, None, 4096, {"a100": 1})
JOB = QueuedJob(
    *(
        "1",
        None,
        1,
        "n",
        "u",
        "a",
        ("p",),
        "PENDING",
        "Resources",
        None,
        1,
        1,
        None,
        0,
        60,
        1,
        1,
        0,
        GIB,
        None,
        0,
        None,
    )
)
REQUEST = JobRequest("1", None, "0", 1, GIB, "", "", "", False, (), None, None, None)


@pytest.mark.parametrize(
    ("names", "short"),
    [
        (["sarto.bureau.pretrain/base", "short"], ["sart…train/base", "short"]),
        (
            ["experiment_lr0.01_warmup_cosine", "experiment_lr0.02_warmup_cosine"],
            ["…01_warmup_cos…", "…02_warmup_cos…"],
        ),
    ],
)
def test_a_long_name_keeps_the_part_that_tells_it_apart(names, short):
    assert list(shorten(names, 15).values()) == short


@seeded
@given(st.lists(st.text("ab調-1", max_size=30), unique=True, max_size=8), st.integers(1, 20))
def test_different_names_are_never_shown_alike(names, width):
    short = shorten(names, width)
    assert len(set(short.values())) == len(names)
    assert all(cell_len(text) <= width or text == name for name, text in short.items())


@seeded
@given(st.lists(st.tuples(st.integers(-9, 99), st.integers(0, 50)), max_size=9), st.integers(1, 79))
def test_two_periods_add_up_to_both_and_the_timeline_to_the_total(spans, cut):
    def at(step):
        return START + step * 5000

    tries = [
        TRY._replace(id=str(n), start=at(first), end=at(first + length), elapsed=length * 5000)
        for n, (first, length) in enumerate(spans)
    ]
    first, second, both = (
        report_usage(tries, at(a), at(b), "user") for a, b in ((0, cut), (cut, 80), (0, 80))
    )
    for key in ("cpu_hours", "completed"):
        assert first["total"][key] + second["total"][key] == pytest.approx(both["total"][key])
    assert sum(step["cpu_hours"] for step in both["timeline"]) == pytest.approx(
        both["total"]["cpu_hours"], abs=1e-4
    )


def test_days_start_at_local_midnight_when_the_clocks_change(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(os.environ, "TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        start, end = parse_period("2025-03", "2025-04-01")
        steps = report_usage([], start, end, "user")["timeline"]
        days = [datetime.fromtimestamp(step["start"]).strftime("%d %H") for step in steps]
    time.tzset()
    assert (days, end - start) == ([f"{day:02} 00" for day in range(1, 32)], (31 * 24 - 1) * HOUR)


@pytest.mark.parametrize(
    ("since", "until", "words"),
    [
        ("2026", None, "not a time"),
        ("2025-02-30", None, "not a time"),
        ("7d", "soon", "until: 'soon'"),
        ("1d", "2d", "empty"),
        ("2999-01-01", None, "empty"),
    ],
)
def test_a_wrong_period_is_refused(since, until, words):
    assert parse_period("36h", "1h") == Period(-36 * HOUR, -HOUR)
    with pytest.raises(InputError, match=words):
        parse_period(since, until)


def test_an_ended_state_points_from_the_queue_to_the_list_of_jobs():
    with pytest.raises(InputError, match="sarto jobs -t failed"):
        parse_filter(states=["F"])


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({}, []),
        ({"time_limit": 24 * HOUR, "peak_memory_bytes": 3 * GIB}, ["--time=1:15:00", "--mem=4G"]),
        ({"peak_memory_bytes": 8 * GIB, "nodes": 2}, ["--mem=5G"]),
        ({"peak_memory_bytes": 31 * GIB}, ["--mem=39G"]),
        ({"state": "TIMEOUT", "time_limit": HOUR}, ["--time=2:00:00"]),
        ({"state": "OUT_OF_MEMORY", "peak_memory_bytes": GIB}, ["--mem=64G"]),
        ({"state": "FAILED", "time_limit": 24 * HOUR, "peak_memory_bytes": GIB}, []),
        ({"elapsed": 30, "peak_memory_bytes": GIB}, []),
        ({"peak_memory_bytes": None, "cpu_seconds": None}, []),
    ],
)
def test_what_to_ask_for_next_time(changes, options):
    assert [advice.option for advice in advise([TRY._replace(**changes)])] == options


@pytest.mark.parametrize("state", ["FAILED", "COMPLETED"])
def test_a_job_whose_step_ran_out_of_memory_is_told_to_ask_for_more(state):
    """Slurm's samples can miss the peak, so the job may seem to have used little."""
    job = {
        "State": state,
        "Start": "1",
        "End": "601",
        "ElapsedRaw": "600",
        "AllocTRES": "cpu=1,mem=8G,node=1",
    }
    rows = [
        job | {"JobID": "1", "ExitCode": "1:0"},
        {"JobID": "1.0", "State": "OUT_OF_MEMORY", "TRESUsageInTot": "mem=1G"},
        {"JobID": "1.1", "State": "COMPLETED"},
        job | {"JobID": "2"},
    ]
    first, second = parse_attempts([row.get(field, "") for field in FIELDS] for row in rows)
    facts = why_sheet(Explanation(601, first, None, [first], 0, {}, advice=advise([first]))).facts
    assert facts[-1] == (
        "Next time",
        "--mem=16G. One of its steps ran out of memory. Twice the amount is a guess.",
    )
    assert advise([second]) == []


def test_a_job_that_continued_from_a_checkpoint_is_not_told_to_ask_for_its_last_part():
    assert advise([TRY._replace(state="PREEMPTED"), TRY._replace(elapsed=600)]) == []


@pytest.mark.parametrize(
    ("code", "words"), [("0:9", "killed by SIGKILL"), ("139:0", "SIGSEGV"), ("127:0", "not found")]
)
def test_an_exit_code_is_put_in_words(code, words):
    assert words in outcome("FAILED", code)


@pytest.mark.parametrize(
    ("job", "request_", "short", "first_node"),
    [
        ({"cpus": 6}, {}, [], []),
        ({"cpus": 9}, {}, ["CPUs"], []),
        ({"cpus": 6}, {"max_nodes": 1}, ["nodes"], ["CPUs"]),
        ({"gpus": 2}, {"per_node": "gres:gpu:2"}, ["nodes"], ["GPUs"]),
        ({"gpus": 2}, {"per_job": "gres/gpu=2"}, [], []),
        ({"gpus": 1}, {"per_job": "gres/gpu:h100:1"}, ["nodes"], ["h100 GPUs"]),
        (
            {"cpus": 3, "memory_bytes": 6 * GIB},
            {"cpus_per_node": 3, "min_memory_bytes": 2 * GIB},
            ["nodes"],
            ["memory"],
        ),
        ({"nodes": 3, "cpus": 3}, {}, ["nodes"], []),
        ({}, {"features": "nvme|ib"}, [], []),
        ({}, {"features": "nvme&ib"}, ["nodes"], []),
        ({"nodes": 2, "cpus": 2}, {"excluded_nodes": ("n2",)}, ["nodes"], []),
        ({"memory_bytes": 5 * GIB}, {}, ["nodes"], ["memory"]),
        ({}, {"exclusive": True}, ["nodes"], []),
    ],
)
def test_a_job_fits_where_each_node_and_all_together_have_enough(job, request_, short, first_node):
    fit = fit_job(JOB._replace(**job), REQUEST._replace(**request_), "p", [NODE, replace(NODE, name="n2")])
    assert [[one.resource for one in found] for found in (fit.short, fit.nodes[0].short)] == [
        short,
        first_node,
    ]
