import subprocess
import sys
from pathlib import Path

from sarto.jobs.ray_cluster.environment import private_home


def test_a_folder_whose_job_was_killed_whole_is_removed_by_the_next():
    script = (
        "from sarto.jobs.ray_cluster.environment import *\n"
        "with private_home() as h: print(h.folder, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1, text=True) as other:
        folder = Path(other.stdout.readline().strip())
        with private_home():
            assert folder.exists()
        other.kill()
        other.wait()
    with private_home():
        assert not folder.exists()
