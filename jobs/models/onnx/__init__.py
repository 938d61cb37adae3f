"""Fine-tuned encoders as ONNX models, which need the extra `onnx`."""

import os
from importlib.util import find_spec

from sarto.configs.errors import InputError

# ONNX Runtime's official builds report to Microsoft, on Linux too. Its own switch comes too late for the
# first event and the device id. This variable does not, if it is set before the library is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ONNX_FILE = "model.onnx"


def require(*packages: str) -> None:
    if missing := [package for package in packages if not find_spec(package)]:
        raise InputError(f"ONNX models need {', '.join(missing)}. Run `pip install 'sarto[onnx]'`.")
