"""Real processes, stopped and started again."""

import os
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from sarto.jobs.runtime.failure import LostProcess, ProgramFailed, RestartAsked
from sarto.jobs.runtime.monitor import Interrupted
from sarto.jobs.stages.script.trials import run_as_trial
from sarto.jobs.sweep.experiment import TrialLost

SAVER = """
import os, pathlib, signal, sys, time
heard = []
signal.signal(signal.Signals[sys.argv[1]], lambda *_: heard.append(1))
pathlib.Path("ready.log").touch()
while not heard:
    time.sleep(0.01)
time.sleep(0.3)
pathlib.Path(os.environ["SARTO_CHECKPOINTS"], "heard").write_text(str(len(heard)))
"""


def stop_when_ready(execution, broadcast=None):
    """`broadcast` goes to every process first, as Slurm's signals do. Returns those processes."""
    ready, processes = execution.folders.working / "ready.log", []
    ready.unlink(missing_ok=True)

    def attend(program, _alive):
        if ready.exists() and not processes:
            processes.extend(
                [supervisor := psutil.Process(program.pid), *supervisor.children(recursive=True)]
            )
            for process in processes if broadcast else ():
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(broadcast)
        elif processes:
            execution.context.monitor.stopping = True

    with pytest.raises(Interrupted):
        execution.run(os.environ, attend)
    return processes


@pytest.mark.parametrize(
    ("wanted", "broadcast"),
    [("TERM", None), ("TERM", signal.SIGTERM), ("TERM", signal.SIGUSR2), ("USR1", signal.SIGTERM)],
)
def test_a_program_behind_a_shell_gets_its_signal_once_and_time_to_save(folder, wanted, broadcast):
    wrapper = f"(setsid sleep 600 &); {sys.executable} saver.py SIG{wanted}; exit 0"
    folder.write({"saver.py": SAVER, "run.sh": wrapper})
    execution = folder.submit(command=["sh", "run.sh"], signal=wanted)()
    processes = stop_when_ready(execution, broadcast)
    assert (execution.folders.checkpoints / "heard").read_text() == "1"
    assert execution.context.monitor.saves
    assert len(processes) == 4
    assert not any(process.is_running() for process in processes)


@pytest.mark.parametrize(
    ("work", "saves"),
    [
        ('date +%N >> "$SARTO_OUT/train.log"', [False, False]),
        ('echo rows > "$SARTO_OUT/clean.csv"', [True, False]),
        ('echo rows >> "$SARTO_OUT/clean.csv"', [True, True]),
        ("date +%N > last.pt", [True, True]),
        ("date +%N > linked/last.pt", [True]),
        ('date +%N > "${0#*=}/last.pt"', [True]),
        ("date +%N > linked/notes.txt", [False]),
        ("""date +%N > last.pt; echo '{"step": 1, "loss": '$$'}' >> "$SARTO_METRICS" """, [True, False]),
    ],
)
def test_logs_and_work_that_is_done_over_again_are_no_progress(folder, work, saves):
    folder.write({"linked/old.pt": "", "../own/old.pt": ""})
    line, own = f"{work}; touch ready.log; sleep 600", f"--save={folder.path.parent}/own"
    start = folder.submit(command=["sh", "-c", line, own])
    executions = []
    for _ in saves:
        executions.append(start())
        stop_when_ready(executions[-1])
    assert [bool(execution.context.monitor.saves) for execution in executions] == saves


@pytest.mark.slow
@pytest.mark.timeout(60)
def test_a_program_with_another_signal_can_end_its_children_with_term(folder):
    pool = "import multiprocessing, time\nwith multiprocessing.Pool(1) as p: p.apply_async(time.sleep, [600])"
    command = [sys.executable, "-c", f"{pool}; time.sleep(0.3)"]
    folder.submit(command=command, signal="USR1")().run(os.environ, lambda *_: None)


@pytest.mark.parametrize(("name", "found"), [("new.json", [{"f1": 1}]), ("old.json", []), ("old/a.json", [])])
def test_metrics_are_read_in_the_working_folder_but_not_those_that_the_user_had(folder, name, found):
    folder.write({"old.json": '{"f1": 0}', "old/a.json": '{"f1": 0}'})
    line = """cat old.json; echo '{"f1": 1}' > new.json"""
    (execution := folder.submit(command=["sh", "-c", line], metrics=name)()).run(os.environ, lambda *_: None)
    assert [point.figures for point in execution.traces.points] == found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "alive"),
    [("sleep 9", False), ("echo; sleep .2", True), ("date +%N > a.log; sleep .2", True), (":", True)],
)
def test_output_files_and_computing_are_signs_of_life(folder, step, alive):
    execution, signs = folder.submit(command=["sh", "-c", f"while :; do {step}; done"])(), []

    def attend(_program, stirred):
        signs.append(stirred)
        execution.context.monitor.stopping = stirred or len(signs) > (600 if alive else 25)

    with pytest.raises(Interrupted):
        execution.run(os.environ, attend)
    assert any(signs) == alive


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        (
            r"printf 'a\n1%%\r99%%\nboom\n'; exit 3",
            ProgramFailed,
            "status 3: boom\nIts last lines:\n  a\n  99%\n  boom",
        ),
        ("kill -SEGV $$", ProgramFailed, "signal 11 (Segmentation fault)"),
        ("kill -KILL $$", LostProcess, "perhaps for lack of memory"),
        ("exit 75", RestartAsked, "to be started again"),
    ],
)
def test_each_ending_has_its_meaning(folder, line, error, message):
    with pytest.raises(error) as ending:
        folder.submit(command=["sh", "-c", line])().run(os.environ, lambda *_: None)
    assert message in str(ending.value)


def test_a_trial_that_is_killed_three_times_is_lost_and_its_checkpoints_follow_the_umask(folder):
    line = 'umask 077; echo >> "$SARTO_CHECKPOINTS/model.safetensors"; kill -KILL $$'
    execution = folder.submit(command=["sh", "-c", line])()
    with pytest.raises(TrialLost, match="3 times"):
        run_as_trial(execution, in_worker=False)
    saved = execution.folders.checkpoints / "model.safetensors"
    assert saved.read_text() == "\n" * 3
    assert saved.stat().st_mode == (folder.path / "recipe.yaml").stat().st_mode
