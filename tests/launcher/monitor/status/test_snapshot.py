"""What `status` says of a run, in JSON and in a terminal."""

import time
from collections import Counter
from pathlib import Path

import pytest

from sarto.jobs.stages.search.report import sweeps_so_far
from sarto.jobs.sweep.ledger import save_ledger
from sarto.launcher.monitor.status.view import runs_view
from tests.bare_stages import bare_stage
from tests.stored_runs import StoredRun, cancel, end, fail, printed, seeds, start, sweep, trial

FIRST = bare_stage("vocab/a", "vocab", 1)
MIDDLE = bare_stage("pretrain/a", "pretrain", 2, {"encoder": FIRST})
LAST = bare_stage("report", "report", 3, {"encoder": MIDDLE})


@pytest.fixture
def without_slurm(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))


def test_a_sweeps_trials_name_their_encoder_and_metric_and_stop_running_with_their_job(tmp_path):
    stored = StoredRun(tmp_path, stage := sweep())
    attempt = start(job := stored.job(stage))
    stored.ledger(stage, [trial(1, "stopped", 0.25), trial(2, "finished", 0.5, 0.625), trial(3, "running")])
    assert stored.lines()[-3:] == [
        "trial-1 stopped early Weighted F1 25.00 in 1 epoch; encoder mbert, lr 3e-05",
        "trial-2 finished best: Weighted F1 62.50 in 2 epochs; encoder xlmr, lr 3e-05",
        "trial-3 running encoder mbert, lr 3e-05",
    ]

    def states():
        [(own, progress)] = stored.stages("sweep", "progress")
        return own["trials"][2]["state"], progress["trials"][2]["state"]

    end(attempt, "again", "preempted")
    assert states() == ("waiting", "waiting")
    cancel(job)
    assert states() == ("interrupted", "interrupted")


@pytest.mark.parametrize("damage", [("{", ""), ('"curve"', '"curvf"'), ("0.25", "9.25"), ("0.25", '"x"')])
def test_a_damaged_ledger_is_read_from_its_copy_or_left_out(tmp_path, damage):
    stored = StoredRun(tmp_path, stage := sweep())
    start(stored.job(stage))
    stored.monitor(stage).progress(1, 2, "trials")
    save_ledger(scratch := stored.store.scratch(stage), [trial(1, "finished", 0.25)], "max")
    for name, expected in (("ledger.json", [0.25]), ("ledger.copy.json", [])):
        (scratch / name).write_text((scratch / name).read_text().replace(*damage))
        [(shown,)] = stored.stages("sweep")
        for ledgers in (filter(None, [shown]), sweeps_so_far(stored.run).values()):
            assert [each["score"] for ledger in ledgers for each in ledger["trials"]] == expected
    assert len(list(scratch.glob("ledger*"))) == 2, "watching deleted a file"


def test_a_finished_sweep_whose_record_is_damaged_is_shown_without_its_trials(tmp_path):
    stored = StoredRun(tmp_path, stage := sweep())
    stored.publish(stage)
    (stored.store.folder(stage) / "search.json").write_text('{"format": 1, "winner": 1, "trials": [{}]}')
    assert stored.stages("state", "sweep") == [("done", None)]


def test_a_start_that_could_write_no_record_is_not_blamed_on_its_node(tmp_path):
    stored = StoredRun(tmp_path, FIRST)
    (job := stored.job(FIRST)).note_submission(over=True)
    start(job)
    assert stored.stages("why") == [("it was killed, or its node was lost",)]
    job.attempt("1.1").folder.mkdir()
    [(why, advice)] = stored.stages("why", "advice")
    assert (why, "disk" in advice) == ("it could not write to the workspace", True)


def test_a_sweep_over_an_error_shows_it_as_positive(tmp_path):
    stored = StoredRun(tmp_path, stage := sweep("mae"))
    stored.ledger(stage, [trial(1, "finished", -0.75, -0.5), trial(2, "finished", -0.9)])
    [(progress,)] = stored.stages("progress")
    assert [each["score"] for each in progress["trials"]] == [0.5, 0.9]
    assert "trial-1 finished best: MAE 0.500 in 2 epochs; encoder mbert, lr 3e-05" in stored.lines()


def test_a_long_sweep_shows_its_best_its_errors_and_what_is_unfinished(tmp_path):
    stored = StoredRun(tmp_path, stage := sweep("accuracy"))
    ended = [trial(n, "finished" if n % 2 else "stopped", n / 100) for n in range(1, 41)]
    stored.ledger(stage, [*ended, trial(41, "failed", error="it \x1b diverged"), trial(42, "running")])
    assert [line.split()[0] for line in stored.lines()[3:6]] == ["trial-40", "trial-41", "trial-42"]
    assert "1 of 42 trials failed" in stored.lines()[2]
    assert stored.lines()[4].endswith("it \\x1b diverged")
    assert stored.lines()[6] == "39 more 20 finished, 19 stopped early"
    assert sum(line.startswith("trial-") for line in stored.lines(unfolded=True)) == 42


def test_a_cancelled_middle_job_blocks_what_follows_and_the_run_says_what_to_do(tmp_path):
    stored = StoredRun(tmp_path, FIRST, MIDDLE, LAST)
    _, middle, _ = map(stored.job, (FIRST, MIDDLE, LAST))
    assert stored.status()["advice"] is None
    cancel(middle)
    assert stored.stages("state", "why")[1:] == [
        ("stopped", "cancelled"),
        ("blocked", "pretrain/a was stopped"),
    ]
    assert stored.lines()[0] == "stored: running, but cannot finish"
    assert "pretrain/a has no job (cancelled). Run the same `sarto run`" in stored.lines()[-1]

    stored.publish(FIRST)
    assert stored.lines()[0] == "stored: stopped"
    assert stored.lines()[-1].startswith("Run the same `sarto run`")
    listed = printed(runs_view([stored.status()]))
    assert listed[1] == "stored stopped 1/3 pretrain/a: cancelled; run it again to continue"


def test_a_failure_blocks_its_readers_only_once_its_job_can_no_longer_try_again(tmp_path):
    stored = StoredRun(tmp_path, FIRST, MIDDLE)
    job, _ = map(stored.job, (FIRST, MIDDLE))
    fail(attempt := start(job), FIRST, "no room")
    assert stored.stages("state") == [("failed",), ("waiting",)]
    end(attempt, "again", "preempted")
    assert stored.stages("state") == [("running",), ("waiting",)]
    end(attempt, "failed", "no room")
    job.note_submission(over=True)
    assert stored.stages("state", "why") == [("failed", "no room"), ("blocked", "vocab/a failed")]


def test_a_restarted_job_shows_nothing_of_its_last_start_as_present(tmp_path):
    stored = StoredRun(tmp_path, FIRST)
    attempt = start(job := stored.job(FIRST))
    stored.monitor(FIRST).progress(100, 400, "steps", phase="saving", seconds_left=60, tokens_per_second=9)
    assert stored.lines()[2] == "vocab/a running saving, 100/400 steps, 9 tokens/s, 1m left"
    end(attempt, "again", "preempted")
    assert stored.lines()[2] == "vocab/a running restarting; 100/400 steps; to restart (preempted)"
    time.sleep(0.01)
    start(job, restart=1)
    assert stored.lines()[2] == "vocab/a running restarting; 100/400 steps; 1 restart (preempted)"
    stored.monitor(FIRST).progress(101, 400, "steps", phase="training")
    assert stored.lines()[2] == "vocab/a running training, 101/400 steps; 1 restart (preempted)"


def test_a_start_after_the_job_was_done_is_no_restart(tmp_path):
    stored = StoredRun(tmp_path, FIRST)
    job = stored.job(FIRST)
    for restart, verdict in enumerate([("again", "preempted"), ("done", ""), ("done", "")]):
        end(start(job, restart=restart), *verdict)
        time.sleep(0.01)
    assert stored.stages("restarts", "last_restart") == [(1, "preempted")]


@pytest.mark.usefixtures("without_slurm")
def test_what_the_files_prove_is_known_without_slurm(tmp_path):
    killed, cancelled, silent = seeds(3)
    stored = StoredRun(tmp_path, killed, cancelled, silent, FIRST, MIDDLE, LAST)
    jobs = [stored.job(stage, slurm_id=str(n)) for n, stage in enumerate(stored.run.stages, 1)]
    end(start(jobs[0]), "failed", "it was killed twice")
    jobs[1].cancelled.touch()
    start(jobs[2])
    fail(start(jobs[3]), FIRST, "no room")
    assert stored.stages("state", "why") == [
        ("failed", "it was killed twice"),
        ("stopped", "cancelled"),
        ("unknown", "Slurm could not be asked"),
        ("failed", "no room"),
        ("blocked", "vocab/a failed"),
        ("blocked", "vocab/a failed"),
    ]


@pytest.mark.parametrize(
    ("log", "line"),
    [
        (
            "loading\nno module cuda\nLine 2 of the site setup failed.\n",
            "Line 2 of the site setup failed: no module cuda",
        ),
        ("Line 1 of the site setup failed.\n", "Line 1 of the site setup failed"),
        ("no /no/python\nsrun: error: task 0\n", "it ended before its work began: no /no/python"),
        (
            "no torch\n[2026-12-29T08:38:59.194] error: *** STEP 13.0 ON node1 CANCELLED ***\n",
            "it ended before its work began: no torch",
        ),
    ],
)
def test_a_job_that_never_began_gives_its_error_in_the_list_of_runs(tmp_path, log, line):
    stored = StoredRun(tmp_path, FIRST)
    (job := stored.job(FIRST)).note_submission(over=True)
    (job.folder / "1_batch.out").write_text(log)
    assert printed(runs_view([stored.status()]))[1] == f"stored failed 0/1 vocab/a: {line}"
    assert "sarto doctor" in stored.stages("advice")[0][0]


def test_like_seeds_share_a_row(tmp_path):
    stored = StoredRun(tmp_path, *(stages := seeds(30)))
    attempt = start(stored.job(*stages))
    for stage in stages[:9] + stages[10:12]:
        stored.publish(stage)
    stored.monitor(stages[9]).progress(3, 9, "steps")
    for stage in stages[12:17]:
        fail(attempt, stage, "it diverged")
    assert stored.lines()[2:] == [
        "finetune/main",
        "bert-seed* done 11 seeds (1-9, 11-12); 22s in all",
        "bert-seed10 running 3/9 steps",
        "bert-seed* failed 5 seeds (13-17)",
        "bert-seed* waiting 13 seeds (18-30); not yet started by its job",
        "To list every stage and trial: sarto status stored --all",
        "finetune/main/bert-seed* failed: it diverged",
        "Its log: sarto logs stored finetune/main/bert-seed13",
    ]
    assert sum(line.startswith("bert-seed") for line in stored.lines(unfolded=True)) == 30


def test_a_jobs_files_are_read_no_more_often_for_more_seeds(tmp_path, monkeypatch):
    def most_reads(count):
        stored = StoredRun(tmp_path / str(count), *(stages := seeds(count)))
        attempt, reads, read = start(stored.job(*stages)), Counter(), Path.read_bytes
        for stage in stages[::2]:
            fail(attempt, stage, "it diverged")
        with monkeypatch.context() as patch:
            patch.setattr(Path, "read_bytes", lambda path: reads.update([path]) or read(path))
            stored.status()
        return max(reads.values())

    assert most_reads(40) == most_reads(4)


def test_a_job_that_stopped_itself_gives_its_own_advice_and_not_the_usual(tmp_path):
    stored = StoredRun(tmp_path, FIRST)
    end(start(job := stored.job(FIRST)), "stopped", "the budget is spent", "Raise `site.budget`.")
    job.note_submission(over=True)
    assert stored.lines()[-1] == "vocab/a: the budget is spent. Raise `site.budget`."
