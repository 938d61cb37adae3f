"""What a sandbox's folder holds: the daemons' settings, keys and state, and a site file."""

import os
import re
import secrets
import stat
from collections.abc import Mapping
from pathlib import Path

from sarto.slurm.sandbox import cgroups
from sarto.slurm.sandbox.builds import Build
from sarto.slurm.sandbox.hosts import ADDRESSES, HEAD, NODES

CLUSTER = "sandbox"
PARTITION = "main"
URGENT_PARTITION = "urgent"
ACCOUNT = "research"
GPU_TYPE = "mock"
GPUS = 2
CPUS = 4
MEMORY_MB = 8192
GRACE_SECONDS = 10
DATABASE_PORT = 3306
ACCOUNTING_PORT = 6819

SITE = f"""\
# The sandbox cluster. Its GPUs can be scheduled but cannot compute, so this site asks for none.
backend: slurm
partition: {PARTITION}
resources:
  corpus: {{cpus_per_node: 2, memory: 4G, time: 1h}}
  pretrain: {{nodes: 2, ranks_per_node: 1, cpus_per_node: 1, memory: 4G, time: 1h}}
  finetune: {{nodes: 2, cpus_per_node: 1, memory: 4G, time: 1h}}
"""


def write_files(
    folder: Path, accounting: bool, settings: Mapping[str, str], build: Build | None, limits: bool
) -> None:
    """Modes are spelt out, since other users must get in whatever root's umask is."""
    for name in ("", "etc", "run", "log", "dev", "spool", "bin"):
        (folder / name).mkdir(exist_ok=True)
        (folder / name).chmod(0o755)
    for name in ("state", "database"):
        (folder / name).mkdir(mode=0o700)
    (folder / "shared").mkdir()
    (folder / "shared").chmod(0o1777)
    for index in range(GPUS):
        # Slurm wants a device file for each GPU. These are /dev/null under another name.
        os.mknod(folder / f"dev/gpu{index}", stat.S_IFCHR | 0o666, os.makedev(1, 3))

    hosts = {"localhost": "127.0.0.1", **ADDRESSES}
    public = {
        "etc/hosts": "".join(f"{address} {name}\n" for name, address in hosts.items()),
        "etc/slurm.conf": _slurm_conf(
            folder, accounting, {**(cgroups.SETTINGS if limits else {}), **settings}
        ),
        "etc/gres.conf": f"Name=gpu Type={GPU_TYPE} File={folder}/dev/gpu[0-{GPUS - 1}]\n",
        # A namespace hides the cgroup mounts, and slurmd fails if it has to detect their version.
        "etc/cgroup.conf": "CgroupPlugin=cgroup/v1\n" + (cgroups.LIMITS if limits else ""),
        "site.yaml": SITE,
    }
    if build:
        mounts = build.mounts(folder / "bin").items()
        public["etc/fstab"] = "".join(f"{_escaped(new)} {_escaped(old)} none bind\n" for old, new in mounts)
    private = {"etc/munge.key": secrets.token_hex(64)}
    if accounting:
        private["etc/slurmdbd.conf"] = _slurmdbd_conf(folder)
    for files, mode in ((public, 0o644), (private, 0o600)):
        for name, text in files.items():
            (folder / name).touch(mode=0o600)
            (folder / name).write_text(text)
            (folder / name).chmod(mode)


def munge_socket(folder: Path) -> Path:
    return folder / "run/munge.socket"


def _escaped(path: Path) -> str:
    return re.sub(r"[ \t\n\\]", lambda found: f"\\{ord(found[0]):03o}", str(path))


def _lines(settings: Mapping[str, object]) -> str:
    return "".join(f"{key}={value}\n" for key, value in settings.items())


def _slurm_conf(folder: Path, accounting: bool, settings: Mapping[str, str]) -> str:
    general: dict[str, object] = {
        "ClusterName": CLUSTER,
        "SlurmctldHost": HEAD,
        "SlurmUser": "root",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool/%n",
        "SlurmctldPidFile": folder / "run/slurmctld.pid",
        "SlurmdPidFile": folder / "run/%n.pid",
        "SlurmctldLogFile": folder / "log/slurmctld.log",
        "SlurmdLogFile": folder / "log/%n.log",
        "MailProg": "/bin/true",
        "MpiDefault": "none",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        # The nodes claim more than the machine may have.
        "SlurmdParameters": "config_overrides",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "DefMemPerCPU": MEMORY_MB // CPUS,
        "GresTypes": "gpu",
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "REQUEUE",
        # A requeued job waits until its credential has expired, by default for two minutes.
        "AuthInfo": f"socket={munge_socket(folder)},cred_expire=5",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,bf_interval=2",
        "KillWait": 5,
        "ReturnToService": 2,
    }
    if accounting:
        general |= {
            "AccountingStorageType": "accounting_storage/slurmdbd",
            "AccountingStorageHost": HEAD,
            "AccountingStoragePort": ACCOUNTING_PORT,
            "AccountingStoragePass": munge_socket(folder),
            "AccountingStorageEnforce": "associations,limits,qos",
            "AccountingStorageTRES": f"gres/gpu,gres/gpu:{GPU_TYPE}",
            "AccountingStoreFlags": "job_comment",
            "JobAcctGatherType": "jobacct_gather/linux",
        }
    nodes = ",".join(NODES)
    return _lines(general | dict(settings)) + (
        f"NodeName={nodes} CPUs={CPUS} RealMemory={MEMORY_MB} Gres=gpu:{GPU_TYPE}:{GPUS} Features=sandbox\n"
        f"PartitionName={PARTITION} Nodes={nodes} MaxTime=2-0 Default=YES GraceTime={GRACE_SECONDS}\n"
        f"PartitionName={URGENT_PARTITION} Nodes={nodes} MaxTime=60 PriorityTier=2 PreemptMode=OFF\n"
    )


def _slurmdbd_conf(folder: Path) -> str:
    return _lines(
        {
            "AuthInfo": f"socket={munge_socket(folder)}",
            "DbdHost": HEAD,
            "DbdPort": ACCOUNTING_PORT,
            "SlurmUser": "root",
            "PidFile": folder / "run/slurmdbd.pid",
            "LogFile": folder / "log/slurmdbd.log",
            "StorageType": "accounting_storage/mysql",
            "StorageHost": "127.0.0.1",
            "StoragePort": DATABASE_PORT,
            "StorageUser": "root",
        }
    )
