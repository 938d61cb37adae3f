"""The pages of runs and of the queue, on a phone and in dark mode."""

from sarto.launcher.monitor.dashboard import cluster
from sarto.launcher.monitor.queue.answers import Answer, Answers
from sarto.launcher.monitor.queue.period import DAY, Period
from sarto.launcher.monitor.why.advice import advise
from sarto.launcher.monitor.why.explanation import Explanation, Waiting
from sarto.launcher.monitor.why.fit import fit_job
from sarto.slurm.query.nodes import Partition
from sarto.slurm.query.squeue import QueuedJob
from tests.launcher.monitor.dashboard.test_in_browser import server  # noqa: F401
from tests.launcher.monitor.test_decisions import HOUR, NODE, REQUEST, START, TRY
from tests.readability import assert_readable

JOB = QueuedJob(
    *("1", None, 1, "name" * 30, "ada", "a", ("p",), "PENDING", "Priority", None, 900_000, 999_000, None),
    *(0, 3600, 1, 8, 2, 100, None, 0, None),
)
PARTITIONS = [Partition("p", True, "up", None, (NODE,))]


def test_every_page_can_be_read_and_stays_so_after_an_update(page, server, training, tokens, set_queue):  # noqa: F811
    set_queue([JOB], PARTITIONS)
    training.log("a-line-without-a-space" * 20)
    home = f"http://127.0.0.1:{server.port}"
    page.goto(f"{home}/?token={tokens.page}")
    paths = [link.get_attribute("href") for link in page.locator("nav a").all()]
    for path in (*paths, "/runs/absent", "/runs/live/logs/pretrain/base", "/runs/live"):
        page.goto(home + path)
        assert_readable(page)

    training.step(200, 1.25)
    cell = page.locator("#stages td", has_text="200/400 steps")
    assert cell.get_attribute("data-label") == "Details"
    assert_readable(page)


def test_usage_nodes_and_a_jobs_explanation_can_be_read(page, server, tokens, monkeypatch):  # noqa: F811
    now, ended = START + 2 * HOUR, TRY._replace(name=JOB.name, gpus=2, peak_gpu_percent=0)
    answers = Answers(Answer(now, []), Answer(now, PARTITIONS), Answer(now, [ended]), [], Period(-DAY))
    waiting = Waiting([fit_job(JOB, REQUEST._replace(max_nodes=1), "p", [NODE])], [JOB], ahead=2)
    explanations = {
        "1": Explanation(now, JOB, REQUEST, [], 0, {}, waiting),
        "2": Explanation(now, ended, None, [ended] * 2, 1, {}, advice=advise([ended])),
    }
    monkeypatch.setattr(cluster, "ask_slurm", lambda *_, **__: answers)
    monkeypatch.setattr(cluster, "explain", explanations.get)
    home = f"http://127.0.0.1:{server.port}"
    page.goto(f"{home}/?token={tokens.page}")
    for path in ("/usage", "/nodes", "/why?job=1", "/why?job=2"):
        page.goto(home + path)
        page.locator(".listing td").first.wait_for()
        assert_readable(page)
