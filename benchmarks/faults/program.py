"""A user's program for the benchmark. It sleeps in place of computing, and each step depends on all before.

python program.py STEPS RATE
"""

import hashlib
import json
import os
import signal
import sys
import time
from pathlib import Path

steps, rate, rank = int(sys.argv[1]), sys.argv[2], os.environ.get("RANK", "0")
folder = Path(os.environ["SARTO_CHECKPOINTS"]) / rank
folder.mkdir(exist_ok=True)
checkpoint, partial = folder / "state.json", folder / "partial"


def save() -> None:
    text = json.dumps(state)
    with partial.open("w") as file:
        print(text[:20], end="", file=file, flush=True)
        time.sleep(0.1)
        file.write(text[20:])
    partial.replace(checkpoint)


time.sleep(2)  # Its imports.
stops = []
signal.signal(signal.SIGTERM, lambda *_: stops.append(True))
state = json.loads(checkpoint.read_text()) if checkpoint.exists() else {"step": 0, "chain": f"{rate} {rank}"}
while state["step"] < steps and not stops:
    time.sleep(0.2)
    state = {"step": state["step"] + 1, "chain": hashlib.sha256(state["chain"].encode()).hexdigest()}
    if state["step"] % 25 == 0 and rank == "0":
        with Path(os.environ["SARTO_METRICS"]).open("a") as metrics:
            print(json.dumps({"step": state["step"], "loss": int(state["chain"][:4], 16)}), file=metrics)
    if state["step"] % 5 == 0:
        save()
if stops:
    save()
else:
    (Path(os.environ["SARTO_OUT"]) / f"rank-{rank}.json").write_text(json.dumps(state))
