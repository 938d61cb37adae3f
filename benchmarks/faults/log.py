"""What happened to a workload, as JSON lines. It is also the state from which the benchmark resumes."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Event = Literal["fault", "miss", "rerun", "round"]


@dataclass(frozen=True)
class Log:
    path: Path

    def add(self, event: Event, **facts: object) -> None:
        line = json.dumps({"event": event, "at": time.strftime("%T"), **facts})
        with self.path.open("a") as file:
            print(line, file=file)
        print(f"{self.path.parent.name}: {line[:400]}", flush=True)

    def read(self, *events: Event) -> list[dict[str, Any]]:
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [record for record in map(json.loads, lines) if record["event"] in events]
