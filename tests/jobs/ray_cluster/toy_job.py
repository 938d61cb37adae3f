"""One task of a job whose trials train nothing: `python -m tests.jobs.ray_cluster.toy_job FOLDER RANK`.

A trial's name starts with that of the function here that it runs. All that happens is left in the folder.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from sarto.configs.errors import SartoError
from sarto.configs.schema.search import Search
from sarto.jobs.ray_cluster import cluster
from sarto.jobs.runtime import signals
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Interrupted
from sarto.jobs.sweep.experiment import Experiment, TrialSpec, run_trials
from sarto.jobs.sweep.ledger import Entry
from sarto.slurm.in_job.allocation import Allocation


def note(folder, event, **details):
    with (folder / "events.jsonl").open("a") as file:
        file.write(json.dumps({"event": event, **details}) + "\n")


def events(folder, event):
    file = folder / "events.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [found for found in map(json.loads, lines) if found["event"] == event]


def meet(folder, name, monitor, on_epoch):
    """Returns only when all trials of its kind run at once."""
    wanted = [n for n in json.loads((folder / "job.json").read_text())["trials"] if n.startswith("meet")]
    while not {*wanted} <= {start["name"] for start in events(folder, "started")}:
        time.sleep(0.05)


def inspect(folder, name, monitor, on_epoch):
    import ray

    reaper = [p for p in psutil.Process().parents() if "sarto.jobs.ray_cluster.reaper" in p.cmdline()][-1]
    processes = reaper.children(recursive=True)
    listening, commands = [], []
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # Other trials' workers come and go.
            listening += [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
            commands.append(" ".join(process.cmdline()))
    connect = "import sys, ray._raylet as r; r.GcsClient(address=sys.argv[1]).internal_kv_get(b'key')"
    client = [sys.executable, "-c", connect, ray.get_runtime_context().gcs_address]
    (folder / "wrong-token").write_text("0" * 64)
    stranger = {**os.environ, "RAY_AUTH_TOKEN_PATH": str(folder / "wrong-token")}
    note(
        folder,
        "inspected",
        resources=ray.cluster_resources(),
        listening=listening,
        niceness=os.nice(0),
        commands=commands,
        modes=[
            path.stat().st_mode & 0o777 for path in (Path.home(), Path(os.environ["RAY_AUTH_TOKEN_PATH"]))
        ],
        bootstrap=(Path.home() / "ray_bootstrap_config.yaml").read_text(),
        owner=subprocess.run(client, capture_output=True, text=True).returncode,
        stranger=subprocess.run(client, env=stranger, capture_output=True, text=True).stderr,
        code=__import__("only_on_the_tasks_path").__file__,
    )
    for number in signals.STOP_SIGNALS:
        for process in (reaper, *processes):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    time.sleep(1)


def count(folder, name, monitor, on_epoch):
    print("from Python")
    os.write(2, b"from a library\n")
    for epoch in (1, 2, 3):
        note(folder, "trained", name=name, epoch=epoch)
        if not on_epoch(epoch, {"score": 0 if name.endswith("-halted") else epoch / 10}):
            note(folder, "tidied", name=name)
            return


def refuse(folder, name, monitor, on_epoch):
    raise SartoError("a known cause")


def fill_disk(folder, name, monitor, on_epoch):
    Path("/dev/full").write_text("checkpoint")


def misparse(folder, name, monitor, on_epoch):
    json.loads("{")


def die(folder, name, monitor, on_epoch):
    os.kill(os.getpid(), signal.SIGKILL)


def stumble(folder, name, monitor, on_epoch):
    if sum(start["name"] == name for start in events(folder, "started")) == 1:
        os.kill(os.getpid(), signal.SIGKILL)


class Deadly:
    """Kills the first worker that the trial is handed to."""

    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return _arrive, (self.folder,)

    def __call__(self, monitor, on_epoch):
        note(self.folder, "started", name="deadly", pid=os.getpid())


def _arrive(folder):
    if sys.argv[0].endswith("default_worker.py") and not events(folder, "killed"):
        note(folder, "killed", pid=os.getpid())
        os.kill(os.getpid(), signal.SIGKILL)
    return Deadly(folder)


def work(folder, name, monitor, on_epoch):
    """Goes on until it is told to stop, and is stuck for as long as a file says so."""
    try:
        while True:
            time.sleep(0.05)
            if not (folder / "stuck").exists():
                monitor.check()
    except Interrupted:
        time.sleep(0.5)
        note(folder, "saved", name=name)
        raise


def _run(folder, name, monitor, on_epoch):
    devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    note(folder, "started", name=name, pid=os.getpid(), home=str(Path.home()), devices=devices)
    globals()[name.partition("-")[0]](folder, name, monitor, on_epoch)


def _trial(folder, names, entry):
    name = names[entry.number - 1]
    run = Deadly(folder) if name == "deadly" else partial(_run, folder, name)
    return TrialSpec(run, folder / f"{name}.log", epochs=3)


def _hear(folder, names, update):
    entry, error = update.entry, update.error
    name = names[entry.number - 1]
    if entry.state == "running":
        note(folder, "epoch", name=name, figures=entry.curve[-1])
    else:
        notes, number = getattr(error, "__notes__", []), getattr(error, "errno", None)
        note(
            folder,
            "ended",
            name=name,
            state=entry.state,
            error=error and repr(error),
            notes=notes,
            errno=number,
        )


def _experiment(folder, names):
    """A trial from an earlier start of the job sets ASHA's bar for the second epoch."""
    earlier = Entry(
        len(names) + 1, {}, None, "finished", ({"epoch": 1, "score": 0}, {"epoch": 2, "score": 0.15})
    )
    entries = [*(Entry(number, {}) for number, _ in enumerate(names, 1)), earlier]
    search = Search(early_stopping="asha", grace_epochs=2)
    return Experiment(partial(_trial, folder, names), len(entries), entries, search)


def _report_silence(file):
    while True:
        file.with_suffix(".new").write_text(str(signals.silence()))
        file.with_suffix(".new").replace(file)
        time.sleep(0.1)


def main(folder, rank):
    job = json.loads((folder / "job.json").read_text())
    allocation = Allocation(rank=rank, exchange=folder / "exchange", **job["allocation"])
    sys.path.append(str(folder / "code"))
    signals.listen()
    cluster._SECONDS_WITHOUT_A_WARNING = 0.1  # After a signal, `work` must be given longer than this.
    threading.Thread(target=_report_silence, args=[folder / f"silence-{rank}"], daemon=True).start()
    try:
        context = Context("toy", None, {}, folder, allocation)
        run_trials(context, _experiment(folder, job["trials"]), partial(_hear, folder, job["trials"]))
        outcome = "done"
    except (Interrupted, SartoError) as error:
        outcome = repr(error)
    counters = Path("/proc/net/snmp").read_text()
    note(folder, "left", rank=rank, outcome=outcome, counters=counters, imported_ray="ray" in sys.modules)


if __name__ == "__main__":
    from tests.jobs.ray_cluster import toy_job

    toy_job.main(Path(sys.argv[1]), int(sys.argv[2]))
