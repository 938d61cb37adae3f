"""The process that owns Ray's daemons on one node. On the first node it goes on to drive the trials.

All use of Ray's private interfaces is here. `ray start` would find its address through a public DNS server,
and both it and `ray.init` start a dashboard process for usage reporting even with the dashboard off. So this
makes a `Node` itself, and hands `ray.init` the address and folder that it would otherwise look for.
"""

import os
import pickle
import secrets
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import psutil
import ray
from ray._private.accelerators import get_all_accelerator_resource_names
from ray._private.node import Node
from ray._private.parameter import RayParams

from sarto.jobs.ray_cluster.environment import Home
from sarto.jobs.runtime.fork_client import SERVER_VARIABLE
from sarto.jobs.runtime.fork_server import ForkServer, listen, may_fork
from sarto.slurm.in_job.allocation import Allocation

# Close to the least that Ray accepts. Trials exchange nothing but a few numbers.
_OBJECT_STORE_BYTES = 80 * 2**20


class _NodeWithoutDashboard(Node):
    def start_api_server(self, **_options: Any) -> None:
        pass


def main(folder: str, descriptor: str) -> None:
    connection = Connection(int(descriptor))
    os.set_inheritable(int(descriptor), False)
    home = Home(Path(folder))
    allocation, rendezvous, driver, imports = pickle.loads(home.orders.read_bytes())
    forks = may_fork(allocation.gpus_per_node, os.environ)
    setup = _serve_workers(home, imports, connection) if forks else None
    head, token = (None, secrets.token_hex(32)) if driver else rendezvous.wait("head", lambda: None)
    home.token.write_text(token)
    node = start_daemons(allocation, head, home.ray, setup)
    if head:
        _watch(node, home.ray)
    rendezvous.post("head", (node.gcs_address, token))
    threading.Thread(target=_watch, args=[node, home.ray], daemon=True).start()

    def tell(message: object) -> None:
        connection.send(message)
        connection.recv()

    ray.init(
        node.gcs_address, _node_ip_address=allocation.address, _temp_dir=node.temp_dir, log_to_driver=False
    )
    # Otherwise the first trials would all be placed on the first node.
    while len(ray.nodes()) < allocation.ranks:
        time.sleep(0.1)
    driver(allocation, tell)
    connection.poll(None)  # The task says when Ray ends.


def _serve_workers(home: Home, imports: Sequence[str], connection: Connection) -> str:
    """Start a fork server, which imports while Ray starts. Returns the script that asks it for a worker."""
    os.environ[SERVER_VARIABLE] = str(address := home.folder / "workers")
    with listen(address) as listener:
        if not os.fork():
            connection.close()
            server = ForkServer(listener)
            server.load(imports)
            server.serve()
            sys.exit()
    return str(Path(__file__).with_name("forked_worker.py"))


def start_daemons(allocation: Allocation, head: str | None, folder: Path, setup: str | None = None) -> Node:
    """Every port is left for the kernel to pick, so that jobs on one node cannot collide."""
    memory = allocation.memory_bytes or psutil.virtual_memory().total
    parameters = RayParams(
        gcs_address=head,
        node_ip_address=allocation.address,
        num_cpus=allocation.cpus,
        num_gpus=allocation.gpus_per_node,
        # Left to look for other accelerators, Ray may ask a cloud's metadata server about TPUs.
        resources={name: 0 for name in get_all_accelerator_resource_names() if name != "GPU"},
        memory=max(memory - _OBJECT_STORE_BYTES, 0),
        object_store_memory=_OBJECT_STORE_BYTES,
        temp_dir=str(folder),
        dashboard_agent_listen_port=0,
        include_dashboard=False,
        include_log_monitor=False,  # type: ignore[arg-type]
        no_monitor=True,
        webui="",
        setup_worker_path=setup,
    )
    try:
        return _NodeWithoutDashboard(parameters, not head, shutdown_at_exit=False, ray_init_cluster=not head)
    except Exception as error:
        reaching = f", or reach the head at {head}. Check the site's `interface`" if head else ""
        _abandon(f"It could not start{reaching}: {error}", folder)


def _watch(node: Node, folder: Path) -> NoReturn:
    """Ray itself would carry on without a node, or wait for one, while the job holds its GPUs."""
    while True:
        for kind, process in node.dead_processes():
            _abandon(f"Its {kind} exited with status {process.returncode}.", folder)
        for peer in ray.nodes() if ray.is_initialized() else ():
            if not peer["Alive"]:
                _abandon(f"It lost the node {peer['NodeManagerHostname']}.", folder)
        time.sleep(0.5)


def _abandon(cause: str, folder: Path) -> NoReturn:
    """The daemons' logs go with the folder, so their last words are passed on."""
    for log in sorted(folder.glob("session_latest/logs/*.err")):
        if log.stem in ("raylet", "gcs_server"):
            with log.open(errors="replace") as lines:
                sys.stderr.writelines(deque(lines, 8))
    print(cause, file=sys.stderr, flush=True)
    os._exit(1)
