"""A program that asks the Sarto of whichever Python runs it, through the public interface alone.

Usage: probe.py FUNCTION ARGUMENTS. The arguments are a JSON list, and the answer is printed as JSON.
"""

import html
import inspect
import json
import os
import re
import shlex
import sys
import tempfile
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin


def commands(*lines):
    from sarto.launcher.cli import main

    results = []
    for line in lines:
        sys.argv = ["sarto", *shlex.split(line)]
        result = {"status": 0}
        with _captured(1, result, "stdout"), _captured(2, result, "stderr"):
            try:
                main()
            except SystemExit as end:
                result["status"] = end.code or 0
        results.append(result)
    return results


@contextmanager
def _captured(descriptor, result, name):
    original = os.dup(descriptor)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), descriptor)
        try:
            yield
        finally:
            getattr(sys, name).flush()
            os.dup2(original, descriptor)
            os.close(original)
        file.seek(0)
        result[name] = file.read().decode()


def calls(*wanted):
    """The results of `api` functions, each given as its name, arguments and keywords."""
    from sarto.launcher import api

    return [getattr(api, name)(*arguments, **keywords) for name, arguments, keywords in wanted]


def api_names():
    from sarto.launcher import api

    def describe(thing):
        if inspect.isclass(thing):
            public = (base.__name__ for base in thing.__mro__)
            return {"is a": {name: True for name in public if name in (*api.__all__, "Exception")}}
        parameters = inspect.signature(thing).parameters.values()
        return {
            "parameters": {
                parameter.name: {
                    "kind": parameter.kind.name,
                    "position": None if parameter.kind == parameter.KEYWORD_ONLY else position,
                    "default": repr(parameter.default),
                }
                for position, parameter in enumerate(parameters)
            },
            "required": [parameter.name for parameter in parameters if parameter.default is parameter.empty],
        }

    return {name: describe(getattr(api, name)) for name in api.__all__}


def attributes(loader, file, keys):
    """A loaded recipe or site, read through those of its attributes that `keys` names."""
    from sarto.launcher import api

    def read(value):
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Path):
            return str(value)
        if isinstance(value, Mapping):
            return {key: read(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(read, value))
        found = {key: getattr(value, key) for key in keys if hasattr(value, key)}
        return {key: read(item) for key, item in found.items() if not callable(item)}

    return read(getattr(api, loader)(file))


def modules():
    """The file of every module of Sarto's that the command and `api` import, and Python's search path."""
    import sarto.launcher.api
    import sarto.launcher.cli  # noqa: F401

    ours = (module for name, module in sys.modules.items() if name.startswith("sarto."))
    return {"files": [module.__file__ for module in ours], "path": sys.path}


def pages(address, wanted):
    """As a browser that was given the dashboard's address. Without `wanted`, it follows every link."""
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    browser.open(address).close()
    found, waiting = {}, list(wanted or ["/metrics", "/"])
    while waiting:
        if (path := waiting.pop(0)) in found:
            continue
        try:
            response = browser.open(urljoin(address, path))
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            text = response.read().decode()
        found[path] = {"status": response.status, "type": response.headers.get_content_type(), "text": text}
        if not wanted:
            links = re.findall(r'(?:href|src|action)="((?:/(?!/)|\?)[^"#]*)', text)
            waiting += [urljoin(path, html.unescape(link)) for link in links]
    return found


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2])), default=str))
