"""Values are written here as Slurm writes them. The queue's tests show that real Slurm does."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sarto.slurm.commands import SlurmError
from sarto.slurm.query import fields, nodes, sacct, squeue
from sarto.slurm.query.reasons import explain_dependency, explain_reason, wait_kind
from sarto.slurm.query.settings import parse_settings

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

DELIMITER = "@0123456789ab"
FRAGMENTS = [*"|\n\r\x1b@,=:-%()/.*_ ²٣7", "@0123", "(null)", "N/A", "gpu", "mem=", "gres/gpu", "1e9", "G"]
hostile = st.text(max_size=20) | st.lists(st.sampled_from(FRAGMENTS), max_size=10).map("".join)
counts = st.integers(0, 10**6)


def written(rows):
    return "".join("".join(cell + DELIMITER for cell in row) + "\n" for row in rows)


@seeded
@given(st.lists(st.tuples(counts.map(str), hostile, hostile).map(list), max_size=5), st.integers(1, 300))
def test_any_text_comes_back_from_its_row(rows, block):
    assert list(fields.split_rows(written(rows), DELIMITER, 3, block)) == rows


@pytest.mark.parametrize("text", ["usage: squeue\n", written([["1", "a"]]), written([["1", "a"]] * 3)])
def test_an_answer_of_another_shape_is_refused(text):
    with pytest.raises(SlurmError, match="unknown shape"):
        list(fields.split_rows(text, DELIMITER, 3))


@seeded
@given(st.integers(0, 400 * 86400))
def test_durations_come_back(seconds):
    days, hours, clock = seconds // 86400, seconds // 3600 % 24, f"{seconds // 60 % 60:02}:{seconds % 60:02}"
    text = f"{days}-{hours:02}:{clock}" if days else f"{hours}:{clock}" if hours else clock.removeprefix("0")
    assert fields.parse_seconds(text) == fields.parse_cpu_time(text) == seconds


@pytest.mark.parametrize(
    "word", ["UNLIMITED", "infinite", "INVALID", "NOT_SET", "N/A", "Unknown", "None", ""]
)
def test_words_for_no_value_are_none(word):
    assert (fields.parse_seconds(word), fields.parse_number(word)) == (None, None)


@seeded
@given(
    st.lists(st.tuples(counts, st.integers(0, 50), st.integers(1, 9)), min_size=1),
    st.sampled_from(["", "%4"]),
)
def test_an_arrays_tasks_are_counted(ranges, throttle):
    parts = [f"{a}-{a + n}:{step}".removesuffix(":1") if n else str(a) for a, n, step in ranges]
    assert fields.count_tasks(",".join(parts) + throttle) == sum(
        len(range(a, a + n + 1, s)) for a, n, s in ranges
    )


gpu_types = st.sampled_from(["", "a100", "1g.10gb", "tesla_v100-sxm2", "2080"])


@seeded
@given(
    st.dictionaries(gpu_types, st.integers(0, 16)),
    st.sampled_from(["", "(S:0-1)", "(IDX:0,2-3)", "(IDX:N/A)"]),
)
def test_a_nodes_gpus_are_counted_by_type(gpus, detail):
    items = [f"gpu{':' * bool(kind)}{kind}:{count}{detail}" for kind, count in gpus.items()]
    assert fields.parse_gpus(",".join(["shard:8(0/4,0/4)", *items, "gpumem:40", "mps:100"])) == gpus


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        ("gpu:(null):3(IDX:0-2)", {"": 3}),
        ("gres:gpu", {"": 1}),
        ("gres/gpu:a100", {"a100": 1}),
        ("cpu=4,gres/gpu:a100=2", {"a100": 2}),
    ],
)
def test_other_spellings_of_gpus_are_counted(text, gpus):
    assert fields.parse_gpus(text) == gpus


@seeded
@given(st.dictionaries(gpu_types.filter(bool), st.integers(1, 64), min_size=1), st.booleans(), counts)
def test_a_jobs_gpus_count_once_whether_or_not_their_type_is_tracked(typed, with_total, quarter_gibibytes):
    items = [f"gres/gpu:{kind}={count}" for kind, count in typed.items()] + ["gres/gpumem=9G"]
    items += [f"gres/gpu={sum(typed.values())}"] * with_total + [f"mem={quarter_gibibytes / 4:.2f}G"]
    resources = fields.parse_resources(",".join(items))
    assert (resources["gres/gpu"], resources["mem"]) == (sum(typed.values()), quarter_gibibytes * 2**28)


@seeded
@given(st.lists(hostile, min_size=len(squeue.FIELDS), max_size=len(squeue.FIELDS)))
def test_no_text_in_any_field_breaks_a_parser(row):
    job = squeue.parse_job(row)
    assert (job.name, job.tasks >= 1) == (row[squeue.FIELDS.index("Name")], True)
    assert wait_kind(job.reason) in ("resources", "limit", "dependency", "held")
    attempt = ["7", *row[1 : len(sacct.FIELDS)]]
    assert [found.id for found in sacct.parse_attempts([attempt, ["7.0", *attempt[1:]]])] == ["7"]
    (partition,) = nodes.parse_partitions([["gpu", row[1], row[2], "n1", *row[4 : len(nodes.FIELDS)]]])
    assert [node.name for node in partition.nodes] == ["n1"]


@pytest.mark.parametrize(("text", "code"), [("768", "3:0"), ("3:0", "3:0"), ("9", "0:9"), ("0:9", "0:9")])
def test_an_exit_code_is_read_in_every_versions_spelling(text, code):
    row = dict.fromkeys(squeue.FIELDS, "N/A") | {"exit_code": text}
    assert squeue.parse_job(list(row.values())).exit_code == code


def test_each_try_of_a_job_gets_the_peaks_of_its_own_steps():
    def row(number, state="", total="", largest=""):
        rest = ("1", "2", "00:00:00", "01:02.500", "0:0", "n1")
        return [
            number,
            "u",
            "",
            "p",
            state,
            "5",
            "9",
            "4",
            "2",
            "cpu=2,gres/gpu=1,mem=4096M",
            "n",
            *rest,
            total,
            largest,
        ]

    first, second = sacct.parse_attempts(
        [
            row("7", "PREEMPTED"),
            row("7.batch", total="cpu=00:00:01,mem=1024K,vmem=9G"),
            row("7.0", total="mem=2G,vmem=9G", largest="gres/gpumem=1G,gres/gpuutil=0,mem=1G"),
            row("7", "CANCELLED by 0"),
            row("7.batch", total="mem=0"),
        ]
    )
    assert (first.peak_memory_bytes, first.peak_gpu_percent, first.time_limit) == (2**31, 0, 120)
    assert (first.cpu_seconds, second.cancelled_by) == (62.5, "0")
    assert (second.state, second.peak_memory_bytes, second.peak_gpu_percent) == ("CANCELLED", None, None)


@pytest.mark.parametrize(
    ("flags", "available"),
    [
        ("mixed", True),
        ("idle+powered_down", True),
        ("idle+planned", True),
        ("allocated+drain", False),
        ("idle+not_responding", False),
        ("mixed+maintenance+reserved", False),
        ("down", False),
    ],
)
def test_a_node_is_available_when_it_takes_jobs(flags, available):
    row = [
        "p*",
        "up",
        "infinite",
        "n1",
        "idle",
        flags,
        "0/4/0/4",
        "8",
        "(null)",
        "",
        "(null)",
        "Unknown",
        "none",
        "0",
    ]
    (partition,) = nodes.parse_partitions([row])
    assert (partition.name, partition.default, partition.nodes[0].available) == ("p", True, available)


@pytest.mark.parametrize(
    ("reason", "kind", "words"),
    [
        ("Priority", "resources", "other jobs are ahead"),
        ("ReqNodeNotAvail, UnavailableNodes:n[1-3]", "resources", "down, drained or reserved"),
        ("ReqNodeNotAvail, Reserved for maintenance", "resources", "planned maintenance"),
        ("DependencyNeverSatisfied", "dependency", "never start"),
        ("launch_failed_requeued_held", "held", "failed launch"),
        ("QOSMaxGRESPerUser", "limit", "its owner has reached a GPU limit"),
        ("AssocGrpCPUMinutesLimit", "limit", "its account has too few CPU hours left"),
        ("AssocGrpCPURunMinutesLimit", "limit", "its account has reached a CPU limit"),
        ("QOSMaxWallDurationPerJobLimit", "limit", "its QOS's time limit for one job"),
        ("QOSMinGRES", "limit", "GPU minimum"),
        ("MaxJobsPerAccount", "limit", "its account has reached a job limit"),
        ("SomethingNew", "resources", "SomethingNew"),
    ],
)
def test_reasons_are_put_in_plain_words(reason, kind, words):
    assert wait_kind(reason) == kind
    assert words in explain_reason(reason)


def test_the_databases_own_settings_win():
    text = "PrivateData  = none\nEmpty =\n\nSlurmDBD configuration:\nPrivateData  = jobs,usage\n"
    assert parse_settings(text) == {"PrivateData": "jobs,usage", "Empty": ""}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "afterok:7(unfulfilled),afterany:8_*(unfulfilled)",
            "job 7 must succeed and every task of array 8 must end",
        ),
        (
            "afternotok:7_2(unfulfilled)?after:9+10(unfulfilled)",
            "job 7_2 must fail or job 9 must start, 10 min before",
        ),
        ("aftercorr:7_*(unfulfilled)", "the matching task of array 7 must succeed"),
        ("afterok:7(failed)", "job 7 had to succeed, and did not"),
        (
            "afterok:7(failed),afterok:8(unfulfilled)",
            "job 7 had to succeed, and did not; job 8 must succeed",
        ),
        ("singleton(unfulfilled)", "its owner's earlier jobs of the same name must end"),
        ("expand:7", "expand:7"),
    ],
)
def test_dependencies_are_put_in_words(text, words):
    assert explain_dependency(text) == words


def test_lists_of_hosts_are_expanded():
    assert fields.expand_hosts("login,r[1-2]n[09-10,7]") == (
        "login",
        "r1n09",
        "r1n10",
        "r1n7",
        "r2n09",
        "r2n10",
        "r2n7",
    )


@pytest.mark.parametrize(
    ("used", "gpus", "shards"),
    [
        ("gpu:a100:0(IDX:N/A),shard:a100:2(1/4,1/4,0/4)", 1, 10),
        ("gpu:a100:0(IDX:N/A),shard:(null):5", 1, 7),
        ("gpu:a100:0(IDX:N/A),shard:a100:2(IDX:0,2)", 1, 10),
        ("gpu:a100:1(IDX:0),shard:a100:0(0/4,0/4,0/4)", 2, 8),
    ],
)
def test_a_gpu_is_had_either_whole_or_in_shards(used, gpus, shards):
    row = [
        "p",
        "up",
        "1:00",
        "n",
        "mixed",
        "mixed",
        "1/3/0/4",
        "8",
        "gpu:a100:3(S:0),shard:a100:12(S:0)",
        used,
    ]
    (node,) = nodes.parse_partitions([[*row, "", "", "none", "0"]])[0].nodes
    assert (node.free_gpus, node.free_shards) == ({"a100": gpus}, shards)


def test_a_job_is_found_in_its_own_row_and_among_an_arrays_waiting_tasks():
    rows = ["7", "7_3", "7_30", "7+1", "7_[2-9%4]", "7_[2-8:2]", "7_[1,3]", "17_[2-9]", "73"]
    assert [row for row in rows if fields.covers_job(row, "7_3")] == ["7_3", "7_[2-9%4]", "7_[1,3]"]
    assert [row for row in rows if fields.covers_job(row, "7")] == rows[:-2]
