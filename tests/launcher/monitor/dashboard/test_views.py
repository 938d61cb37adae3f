import pytest
from bs4 import BeautifulSoup
from prometheus_client.parser import text_string_to_metric_families

from sarto.launcher.monitor.dashboard.cluster import ROWS
from sarto.launcher.monitor.queue.answers import Note
from sarto.launcher.monitor.status.logs import TAIL_LINES, read_tails
from sarto.slurm.query.squeue import QueuedJob

JOB = QueuedJob(
    *("1", None, 1, "n", "ada", "a", ("p",), "PENDING", "Priority", None, 900_000, 999_000, None),
    *(0, 3600, 1, 8, 2, 100, None, 0, None),
)


def read(client, address, status=200):
    answer = client.get(address)
    assert answer.status_code == status
    return BeautifulSoup(answer.text, "html.parser")


def scrape(client):
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }


def test_metrics_hold_a_runs_figures(owner):
    metrics = scrape(owner)
    figures = {key[0]: value for key, value in metrics.items() if key[1:] == ("live", "pretrain/base")}
    assert figures == {
        "sarto_stage_progress_ratio": 0.25,
        "sarto_stage_loss": 2.5,
        "sarto_stage_tokens_per_second": 5200,
        "sarto_stage_gpu_use_ratio": 0.85,
        "sarto_stage_silent_seconds": 0,
        "sarto_stage_restarts": 0,
    }
    assert (metrics["sarto_run_state", "live", "running"], metrics["sarto_run_state", "live", "done"]) == (
        1,
        0,
    )
    assert metrics["sarto_stage_state", "live", "vocab/wide", "failed"] == 1


def test_odd_text_from_the_queue_stays_text(owner, set_queue, training):
    forged = '"} 1\nforged 1\\'
    set_queue([JOB._replace(name=training.odd, user=training.odd + forged)])
    page = read(owner, "/queue")
    assert training.odd_as_text in [cell.text for cell in page.select("td")]
    assert not page.select("main img")
    label = training.odd_as_text + forged.replace("\n", "\\n")
    assert scrape(owner)["sarto_queue_jobs", "p", "PENDING", label] == 1


def test_twenty_thousand_jobs_make_a_short_page_and_few_series(owner, set_queue):
    jobs = [
        JOB._replace(id=str(n), name=f"job{n}", user=f"u{n % 10}", eligible=999_000 - n)
        for n in range(20_000)
    ]
    set_queue([*jobs, JOB._replace(id="x_[1-500]", array="x", tasks=500)])
    metrics, page = scrape(owner), read(owner, "/queue")
    assert sum(value for key, value in metrics.items() if key[0] == "sarto_queue_jobs") == 20_500
    assert metrics["sarto_queue_longest_wait_seconds", "resources"] == 20_999
    assert len(metrics) < 100
    assert page.select_one(".counts").text.strip() == "20,500 pending"
    assert [row.td.text for row in page.select(".listing tbody tr")] == [str(19_999 - n) for n in range(ROWS)]
    assert f"And {20_001 - ROWS:,} more" in page.text


def test_the_queue_is_filtered_and_a_bad_filter_explained(owner, set_queue):
    set_queue([JOB, JOB._replace(id="2", user="bo"), JOB._replace(id="3", user="bo", state="RUNNING")])
    assert [row.td.text for row in read(owner, "/queue?user=bo&state=pd&account=").select("tbody tr")] == [
        "2"
    ]
    assert "Did you mean 'RUNNING'?" in read(owner, "/queue?state=runing", 400).text


def test_a_queue_that_cannot_be_read_is_not_called_empty(owner, set_queue):
    set_queue(None, notes=[Note("jobs", "down", "No answer.")])
    text, metrics = read(owner, "/").text, scrape(owner)
    assert [part in text for part in ("No answer.", "100/400 steps", "No jobs")] == [True, True, False]
    assert metrics["sarto_slurm_up",] == 0
    assert not [key for key in metrics if key[0].startswith("sarto_queue")]


@pytest.mark.parametrize("plan", ["", "[]", '{"format": 99}'])
def test_a_damaged_run_does_not_hide_the_others(owner, training, plan):
    (training.workspace.path / "torn").mkdir()
    (training.workspace.path / "torn" / "plan.json").write_text(plan)
    page = read(owner, "/")
    assert "The plan of torn cannot be read" in page.select_one("#runs .warning").text
    assert [row.td.text for row in page.select("#runs tbody tr")] == ["live"]


def test_damaged_curves_do_not_hide_the_stages(owner, training):
    (training.run.record(training.pretrain) / "curves.jsonl").write_text("\0\0\0\n")
    page = read(owner, "/runs/live")
    assert "The curves of pretrain/base cannot be read" in page.text
    assert len(page.select("#stages tbody tr")) == 4


def test_a_tail_is_the_last_whole_lines_across_restarts(tmp_path):
    logs = {name: tmp_path / name for name in ("oldest", "long", "gone", "last")}
    logs["oldest"].write_text("left out\n")
    logs["long"].write_text("".join(f"line {n}\n" for n in range(50_000)))
    logs["last"].write_bytes(b"\xff\nunfinished")
    assert list(read_tails(logs).items()) == [
        ("long", [f"line {n}" for n in range(50_000 - TAIL_LINES, 50_000)]),
        ("last", ["\ufffd", "unfinished"]),
    ]
