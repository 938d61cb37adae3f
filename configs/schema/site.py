"""The site: where to compute."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from sarto.configs.errors import suggest
from sarto.configs.schema.section import Section
from sarto.configs.schema.trackers import Trackers
from sarto.configs.schema.values import Duration, Line, Location, Memory, OneOrMore

RESOURCE_CLASSES = ("corpus", "pretrain", "finetune")
OF_A_VARIANT = "/variant."
"""With a number, it ends the name of a stage that differs between a recipe's variants."""
MEMORY_SETTINGS = ("memory", "memory_per_cpu", "memory_per_gpu")

# Sarto relies on what it sets these to.
_RESERVED_OPTIONS = {
    *("array", "chdir", "cpus-per-task", "dependency", "error", "hold", "job-name", "kill-on-invalid-dep"),
    *("no-requeue", "nodes", "ntasks", "ntasks-per-node", "open-mode", "output", "requeue", "signal", "time"),
    *("wait", "wrap"),
}
_RESERVED_FOR_SRUN = {
    *("cpus-per-task", "error", "export", "kill-on-bad-exit", "nodes", "ntasks", "ntasks-per-node"),
    *("open-mode", "output", "wait", "gpus-per-task", "ntasks-per-gpu"),
}


def _check_options(options: dict[str, bool | str], reserved: set[str]) -> dict[str, bool | str]:
    for name in options:
        if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
            raise ValueError(f"{name!r} is not an option's long name. Write it as in {{exclude: node7}}")
        if name in reserved:
            raise ValueError(f"Sarto sets --{name} itself, from the site's other settings. Remove it")
    return options


class Placement(Section):
    """Where in a cluster a job goes. A class of stages, or one stage, may set these again for itself."""

    account: Line | None = None
    """The account to charge."""
    partition: Line | None = None
    """The partition, or several with commas between."""
    qos: Line | None = None
    """The quality of service."""
    constraint: Line | None = None
    """Features that the nodes must have."""
    reservation: Line | None = None
    """The reservation to run in."""
    mail_user: Line | None = None
    """Where Slurm sends mail."""
    mail_type: Line | None = None
    """Which events send mail, such as `END,FAIL`. With `mail_user` alone it is `FAIL`."""
    gpu_type: Line | None = None
    """The kind of GPU, such as `a100`."""
    sbatch: dict[str, bool | Line] = Field(default_factory=dict)
    """Further sbatch options by long name: `{exclusive: true, exclude: node7}`. `false` leaves one out."""

    @field_validator("sbatch")
    @classmethod
    def _are_plain_options(cls, options: dict[str, bool | str]) -> dict[str, bool | str]:
        return _check_options(options, _RESERVED_OPTIONS)


class Resources(Placement):
    """The most that a job may ask for. The planner asks for less where a stage cannot use it all."""

    nodes: PositiveInt | None = None
    """The number of nodes. For corpus stages, the size of a Slurm array. The default is one."""
    gpus_per_node: NonNegativeInt | None = None
    """GPUs on each node. The default is none on Slurm, and all on this machine."""
    cpus_per_node: PositiveInt | None = None
    """Cores on each node. The default on Slurm is two a GPU or one a rank, and all on this machine."""
    ranks_per_node: PositiveInt | None = None
    """Pretraining ranks on each node without GPUs. With GPUs, there is one for each."""
    gpus_per_trial: Annotated[float, Field(gt=0, le=1)] | None = None
    """The share of a GPU that one fine-tuning trial gets. The default is a whole one."""
    cpus_per_trial: PositiveInt | None = None
    """Cores for one trial. By default a node's are shared out among its trials."""
    memory: Memory | None = None
    """Memory on each node, such as `64G`, or `all`. Set at most one of the three memory settings."""
    memory_per_cpu: Memory | None = None
    """Memory for each core."""
    memory_per_gpu: Memory | None = None
    """Memory for each GPU."""
    time: Duration | None = None
    """The time limit of one job. Longer work saves and continues. The default is the partition's."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(given := [name for name in MEMORY_SETTINGS if getattr(self, name) is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} exclude each other. Keep one")
        if self.gpus_per_node and self.ranks_per_node not in (None, self.gpus_per_node):
            raise ValueError("each GPU gets one rank. Remove `ranks_per_node`")
        return self


class Site(Placement):
    """A cluster, or this machine."""

    backend: Literal["slurm", "local"] = "slurm"
    """`slurm` submits jobs to the cluster. `local` runs them on this machine, one at a time."""
    resources: dict[str, Resources] = Field(default_factory=dict)
    """For the classes `corpus`, `pretrain` and `finetune`, and for single stages such as `pretrain/NAME`."""
    gpu_option: Literal["gres", "gpus-per-node"] = "gres"
    """The sbatch option that asks for GPUs."""
    setup: Annotated[tuple[str, ...], OneOrMore] = ()
    """Shell lines that run at the start of each job, such as `module load cuda`."""
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Line] = Field(default_factory=dict)
    """Environment variables for jobs. Values are taken literally."""
    container: Annotated[tuple[Line, ...], OneOrMore] = ()
    """A command that Python runs inside, as a list: `[apptainer, exec, --nv, /images/sarto.sif]`."""
    srun: dict[str, bool | Line] = Field(default_factory=dict)
    """More srun options by long name. For Pyxis: `{container-image: /images/sarto.sqsh}`."""
    python: Line | None = None
    """The interpreter in jobs. The default is the one that runs Sarto, or `python` in a container."""
    interface: Line | None = None
    """The network interface between nodes, such as `ib0`. By default, NCCL prefers InfiniBand."""
    model_cache: Location | None = None
    """Where downloaded models are kept. The default is Hugging Face's cache."""
    requeue: bool = True
    """Whether jobs may be requeued. If not, each long job is submitted with continuation jobs."""
    continuations: NonNegativeInt = 3
    """How many continuation jobs follow each long job, with `requeue: false`."""
    max_jobs: PositiveInt | None = None
    """The most jobs that one run may submit. Stages share jobs to stay within it."""
    budget: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """The GPU hours that one run may use in total. When they are used up, its jobs save and stop."""
    warning: Duration = 300
    """How long before its time limit a job is told to save. At most a quarter of the limit is used."""
    stall_timeout: Duration = 1800
    """A job that makes no progress for this long is restarted. Time spent suspended does not count."""
    max_idle_restarts: PositiveInt = 5
    """A job fails after this many starts in a row that saved nothing. Preempted starts do not count."""
    check_disk: bool = True
    """Whether `run` refuses work that it expects not to fit on the workspace's disk."""
    publish_status: bool = False
    """Whether jobs show their progress in their Slurm comment, which every user of the cluster can read."""
    trackers: Trackers = Trackers()
    """Where the login node sends metrics."""

    @field_validator("srun")
    @classmethod
    def _are_plain_srun_options(cls, options: dict[str, bool | str]) -> dict[str, bool | str]:
        return _check_options(options, _RESERVED_FOR_SRUN)

    @field_validator("resources")
    @classmethod
    def _name_classes_or_stages(cls, resources: dict[str, Resources]) -> dict[str, Resources]:
        for name in resources:
            if "/" not in name and name not in (*RESOURCE_CLASSES, "report"):
                raise ValueError(
                    f"'{name}' is neither a class nor a stage. {suggest(name, RESOURCE_CLASSES)}"
                )
        return resources

    def resources_for(self, resource_class: str, stage: str) -> Resources:
        """The site's settings, overlaid with the class's, then the stage's group's, then its own."""
        stage = stage.partition(OF_A_VARIANT)[0]
        merged = {name: getattr(self, name) for name in Placement.model_fields}
        group = "/".join(stage.replace("search/", "finetune/", stage.startswith("search/")).split("/")[:2])
        for name in (resource_class, group, stage):
            layer = self.resources.get(name, Resources())
            given = {name: getattr(layer, name) for name in layer.model_fields_set}
            if given.keys() & MEMORY_SETTINGS:
                merged.update(dict.fromkeys(MEMORY_SETTINGS))
            merged |= {**given, "sbatch": merged["sbatch"] | layer.sbatch}
        return Resources.model_construct(**merged)
