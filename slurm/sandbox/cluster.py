"""A sandbox's life: start it, run commands on it, and remove it."""

import os
import pwd
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from sarto.configs.errors import InputError, SartoError, suggest
from sarto.slurm.sandbox import files
from sarto.slurm.sandbox.builds import find_build
from sarto.slurm.sandbox.cgroups import create_groups, joining, mounting, remove_groups, thaw
from sarto.slurm.sandbox.hosts import ADDRESSES, HEAD, NODES, Host, create_hosts
from sarto.slurm.sandbox.packages import SYSTEM_PATH, program, require_root

ROOT = Path("/var/lib/sarto-sandbox")
SLURM_VARIABLE = "SARTO_SANDBOX_SLURM"
_START_SECONDS = 120
_ENVIRONMENT = {"PATH": SYSTEM_PATH}


@dataclass(frozen=True)
class Sandbox:
    """Its name is its only state, so any process can find a sandbox again."""

    name: str = "default"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", self.name):
            raise InputError(f"{self.name!r} cannot name a sandbox. Use up to 32 letters, digits, - and _.")

    @property
    def folder(self) -> Path:
        return ROOT / self.name

    @property
    def site(self) -> Path:
        return self.folder / "site.yaml"

    @property
    def accounting(self) -> bool:
        return (self.folder / "etc/slurmdbd.conf").exists()

    def is_up(self) -> bool:
        return self.site.exists() and self._host(HEAD).exists()

    def up(
        self,
        accounting: bool = True,
        settings: Mapping[str, str] | None = None,
        slurm: str | None = None,
        cgroups: bool = False,
    ) -> None:
        """Return when both nodes take jobs, or leave nothing behind.

        `settings` go into slurm.conf. `slurm` names a Debian release, a root or a prefix to take Slurm from.
        With `cgroups`, the nodes enforce memory limits.
        """
        require_root()
        slurm = slurm or os.environ.get(SLURM_VARIABLE)
        build = find_build(slurm) if slurm else None
        ROOT.mkdir(exist_ok=True)
        ROOT.chmod(0o755)
        try:
            self.folder.mkdir()
        except FileExistsError:
            raise InputError(
                f"The sandbox '{self.name}' exists. Remove it with `sarto sandbox down --name {self.name}`, "
                "or choose another --name."
            ) from None
        try:
            files.write_files(self.folder, accounting, settings or {}, build, cgroups)
            for node in NODES if cgroups else ():
                create_groups(self._groups(node), self._host(node).namespace)
            create_hosts(self.name)
            self._start_munge()
            if accounting:
                self._start_accounting()
            self.start_controller()
            for node in NODES:
                self._start_node(node)
        except BaseException:
            self.down()
            raise

    def down(self) -> bool:
        """End every process and remove every trace, whatever state it is in. False if there was none."""
        require_root()
        hosts = [self._host(name) for name in ADDRESSES]
        if any(process.pid == os.getpid() for host in hosts for process in host.processes()):
            raise InputError(f"This command runs inside the sandbox '{self.name}'. Leave it first.")
        for mount in psutil.disk_partitions(all=True):
            if Path(mount.mountpoint).is_relative_to(self.folder):
                raise InputError(f"{mount.mountpoint} is a mount, and would be emptied. Unmount it first.")
        found = self.folder.exists() or any(host.exists() for host in hosts)
        for host in hosts:
            thaw(self._groups(host.name))
            host.remove()
            remove_groups(self._groups(host.name))
        if self.folder.exists():
            shutil.rmtree(self.folder)
        return found

    def command(self, words: Sequence[str | Path], host: str = HEAD, user: str | None = None) -> list[str]:
        """The command line that runs `words` there, in the caller's working folder and environment."""
        require_root()
        if not self.is_up():
            raise InputError(
                f"The sandbox '{self.name}' is not up. Run `sarto sandbox up --name {self.name}`."
            )
        prefix = [program("env"), f"SLURM_CONF={self.folder}/etc/slurm.conf"]
        # `env` would take a program with = in its path for a variable, so `setpriv` always comes after it.
        become = [program("setpriv")]
        if user is not None:
            person = self._enrol(user)
            prefix += [f"USER={user}", f"LOGNAME={user}", f"HOME={person.pw_dir}"]
            become += [f"--reuid={person.pw_uid}", f"--regid={person.pw_gid}", "--init-groups"]
        return self._host(host).enter(self.folder / "etc", [*prefix, *become, "--", *map(str, words)])

    def start_controller(self) -> None:
        self._start(HEAD, "slurmctld", ["slurmctld", "-D"], lambda: self._listens(HEAD, 6817))

    def _host(self, name: str) -> Host:
        if name not in ADDRESSES:
            raise InputError(f"The sandbox has no host '{name}'. {suggest(name, ADDRESSES)}")
        return Host(self.name, name)

    def _groups(self, host: str) -> Path:
        return self.folder / "run/cgroups" / host

    def _admin(self, *command: str, host: str = HEAD) -> str:
        line = self.command(command, host=host)
        done = subprocess.run(
            line, capture_output=True, errors="replace", env=_ENVIRONMENT, cwd="/", timeout=_START_SECONDS
        )
        if done.returncode:
            raise SartoError(f"`{command[0]}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _association(self, user: str) -> str:
        """What the controller, which hears of changes later than the database, knows of a user."""
        text = self._admin("scontrol", "-o", "show", "assoc_mgr", "flags=assoc", f"users={user}")
        return "\n".join(line for line in text.splitlines() if f"UserName={user}(" in line)

    def _enrol(self, user: str) -> pwd.struct_passwd:
        """Where limits are enforced, only a user with an account can submit."""
        try:
            person = pwd.getpwnam(user)
        except KeyError:
            raise InputError(
                f"This machine has no user '{user}'. Name one that it has, such as daemon."
            ) from None
        enrolled = self.folder / f"run/user-{person.pw_uid}"
        if self.accounting and person.pw_uid != 0 and not enrolled.exists():
            self._admin("sacctmgr", "-i", "add", "user", user, f"account={files.ACCOUNT}")
            self._wait("slurmctld", lambda: bool(self._association(user)))
            if f"({person.pw_uid})" not in self._association(user):
                raise InputError(f"This Slurm gives '{user}' no account. Name another user, such as daemon.")
            enrolled.touch()
        return person

    def _start_munge(self) -> None:
        socket = files.munge_socket(self.folder)
        options = [f"--socket={socket}", f"--key-file={self.folder}/etc/munge.key"]
        options += [f"--pid-file={self.folder}/run/munged.pid", f"--seed-file={self.folder}/state/munge.seed"]
        self._start(HEAD, "munged", ["munged", "--foreground", *options], socket.exists)

    def _start_accounting(self) -> None:
        data = self.folder / "database"
        storage = ["--no-defaults", "--user=root", f"--datadir={data}", f"--tmpdir={data}"]
        # This database need not outlive a crash, and only the head's loopback reaches it.
        storage += [
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-file-per-table=0",
            "--innodb-log-file-size=16M",
        ]
        self._admin(
            program("mariadb-install-db"), *storage, "--force", "--skip-name-resolve", "--skip-test-db"
        )
        command = ["mariadbd", *storage, f"--socket={data}/socket", f"--pid-file={data}/pid"]
        command += ["--bind-address=127.0.0.1", f"--port={files.DATABASE_PORT}", "--skip-grant-tables"]
        self._start(HEAD, "mariadbd", command, (data / "socket").exists)
        self._start(HEAD, "slurmdbd", ["slurmdbd", "-D"], lambda: self._listens(HEAD, files.ACCOUNTING_PORT))
        self._admin("sacctmgr", "-i", "add", "cluster", files.CLUSTER)
        self._admin("sacctmgr", "-i", "add", "account", files.ACCOUNT)
        self._admin("sacctmgr", "-i", "add", "user", "root", f"account={files.ACCOUNT}")

    def _start_node(self, node: str) -> None:
        spool = self.folder / "spool" / node
        shutil.rmtree(spool, ignore_errors=True)
        spool.mkdir()
        spool.chmod(0o755)

        def takes_jobs() -> bool:
            state = self._admin("sinfo", "--noheader", f"--nodes={node}", "--format=%T").strip()
            return self._listens(node, 6818) and state in ("idle", "mixed", "allocated")

        self._start(node, node, ["slurmd", "-D", "-b", "-N", node], takes_jobs)

    def _listens(self, host: str, port: int) -> bool:
        return bool(self._admin(program("ss"), "-Hltn", f"sport = :{port}", host=host).strip())

    def _start(self, host: str, label: str, command: Sequence[str], ready: Callable[[], bool]) -> None:
        # `setsid --fork` leaves the daemon to init, so that it outlives this process and is nobody's zombie.
        daemon = [program("setsid"), "--fork", program(command[0]), *command[1:]]
        if (groups := self._groups(host)).exists():
            line = joining(groups, self.command(mounting(daemon), host=host))
        else:
            line = self.command(daemon, host=host)
        with (self.folder / f"log/{label}.out").open("ab") as log:
            subprocess.run(
                line, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=_ENVIRONMENT, cwd="/", umask=0o22
            )

        def started() -> bool:
            names = {process.info["name"] for process in self._host(host).processes()}
            if names.isdisjoint((command[0], "setsid")):
                raise SartoError(f"The sandbox's {command[0]} ended as it started:\n{self._log_tail(label)}")
            return ready()

        self._wait(label, started)

    def _wait(self, label: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if time.monotonic() > deadline:
                raise SartoError(
                    f"The sandbox waited {_START_SECONDS} s for {label}:\n{self._log_tail(label)}"
                )
            time.sleep(0.1)

    def _log_tail(self, label: str) -> str:
        return "\n".join((self.folder / f"log/{label}.out").read_text(errors="replace").splitlines()[-10:])
