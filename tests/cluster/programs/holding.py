"""Keeps a program at one step for as long as a test needs it there."""

import time
from pathlib import Path


def hold(folder, name, released=lambda: False):
    if Path(folder).is_dir():
        Path(folder, name).touch()
        while not released():
            time.sleep(0.1)
