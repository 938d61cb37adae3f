"""Where the time of the timed steps goes, by torch's operators."""

import sys
from collections import Counter

_PRODUCTS = {
    "aten::mm",
    "aten::addmm",
    "aten::addmm_",
    "aten::bmm",
    "aten::baddbmm",
    "mkldnn::_linear_pointwise",
}
_LINES = 16


class Profile:
    """Starts when it is made."""

    def __init__(self) -> None:
        import torch
        from torch.profiler import ProfilerActivity, profile

        self._gpu = torch.cuda.is_initialized()
        activity = ProfilerActivity.CUDA if self._gpu else ProfilerActivity.CPU
        self._profiler = profile(activities=[activity])
        self._profiler.start()

    def report(self, seconds: float) -> None:
        """Print each operator's or kernel's share of that many seconds."""
        self._profiler.stop()
        spent: Counter[str] = Counter()
        for event in self._profiler.key_averages():
            name = "matrix products" if event.key in _PRODUCTS else event.key[:100]
            spent[name] += event.self_device_time_total if self._gpu else event.self_cpu_time_total
        lines = [*spent.most_common(_LINES), ("outside operators", seconds * 1e6 - spent.total())]
        for name, microseconds in lines:
            print(f"{microseconds / 1e6 / seconds:7.1%}  {name}", file=sys.stderr)
