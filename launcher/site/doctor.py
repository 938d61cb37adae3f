"""`sarto doctor`: will this site work? Slurm is asked first, and then a small real job finds out."""

from sarto.configs.errors import SartoError
from sarto.configs.records import read_record
from sarto.configs.schema.site import Resources, Site
from sarto.configs.units import format_bytes
from sarto.jobs.runtime.job import jobs_of
from sarto.jobs.stages.doctor import KIND, largest_stages
from sarto.jobs.store.run import Run
from sarto.launcher.backends.backends import backend_of
from sarto.launcher.bf16_tip import offer_for_nodes
from sarto.launcher.monitor.status.snapshot import take_status
from sarto.launcher.planning.sizing import free_disk
from sarto.launcher.submit.dispatch import draft_jobs
from sarto.launcher.submit.following import follow
from sarto.launcher.submit.launch import remove_errand, start_errand
from sarto.launcher.terminal import out, plain, say
from sarto.launcher.workspace.runs import Workspace

_REMEDIES = {
    "setup failed": "Fix that line of the site's `setup`.",
    "No module named": "Install Sarto in the environment that the site's `python` and `setup` lead to.",
    "No such file": "The node lacks that path. Set the site's `python`, or fix its `container`.",
    "collective": "The ranks cannot reach each other. Set the site's `interface` to one that they share.",
    "starting Ray": "Ray's nodes must reach each other on any port. Try another `interface` in the site.",
}
_SLOW_NETWORK = (
    "NCCL uses TCP between nodes, which is slow. If the cluster has InfiniBand, load its modules in the "
    "site's `setup`. A container needs libibverbs in its image."
)


def examine(site: Site, workspace: Workspace) -> None:
    """Print each check that passes, and raise at the first that does not."""
    backend = backend_of(site)
    for stage in largest_stages():
        backend.check(draft_jobs(workspace.store, [stage], "doctor", backend.fit(site)), {})
        _passed(f"the site takes the largest request for {stage.name}")
    _passed(f"{format_bytes(free_disk(workspace.path))} free in {workspace.path}")
    launched = start_errand(KIND, KIND.settings(), _small(site), workspace)
    run = launched.run
    say("Waiting for a small test job. Ctrl-C cancels it.")
    try:
        follow(launched)
    except SartoError as error:
        raise SartoError(f"{error}\n{_remedy(run)}".strip()) from None
    found = read_record(run.store.folder(run.stages[0]) / "doctor.json")
    ranks = found["ranks"]
    hosts = sorted({rank["host"] for rank in ranks})
    builds = {(rank["python"], *(f"{name} {v}" for name, v in rank["libraries"].items())) for rank in ranks}
    if len(builds) > 1:
        raise SartoError(f"The nodes differ: {sorted(builds)}. Install Sarto on a disk that they share.")
    _passed(f"Python {', '.join(builds.pop())}")
    _passed(f"the workspace is shared with {', '.join(hosts)}")
    _passed(f"each rank has its device: {found['device']}")
    offer_for_nodes(found["device"], ranks)
    _passed(f"a sum over {len(ranks)} ranks, by {found['backend']} on {found['interface']}")
    if len(ranks) > 1:
        _passed(f"all-reduce at {format_bytes(found['bandwidth'])}/s, over {found['transport']}")
    if found["backend"] == "nccl" and found["transport"].startswith("TCP"):
        say(f"warning: {_SLOW_NETWORK}", "yellow")
    _passed(f"Ray starts and runs a task (nodes: {found['ray']['nodes']}, GPUs: {found['ray']['gpus']})")
    remove_errand(run)


def _small(site: Site) -> Site:
    """Pretraining's place in the cluster, but on two nodes at most, briefly, and only once."""
    given = site.resources.get("pretrain", Resources())
    brief = given.model_copy(
        update={"nodes": min(2, given.nodes or 1), "time": min(1200, given.time or 1200)}
    )
    once = {"max_idle_restarts": 1, "continuations": 0, "stall_timeout": min(300, site.stall_timeout)}
    return site.model_copy(update={"resources": {"pretrain": brief}, **once})


def _remedy(run: Run) -> str:
    [stage] = take_status([run])[0]["stages"]
    [job] = jobs_of(run.store, run.stages[0])
    if not any(job.folder.glob("*.out")) and not run.cancelled.exists():
        return "The job left no log, so its node cannot write to the workspace. Put it on a shared disk."
    lost = any(word in (stage["why"] or "") for word in ("stuck", "lost", "NCCL", "gloo"))
    clues = f"{stage['why']} {(stage['progress'] or {}).get('phase') if lost else ''}"
    return next((remedy for clue, remedy in _REMEDIES.items() if clue in clues), "")


def _passed(check: str) -> None:
    out.print(f"ok  {plain(check)}", soft_wrap=True)
