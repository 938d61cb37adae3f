"""What a job is told of a script, and what the login node finds out for that."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from sarto.configs.errors import InputError, placed
from sarto.configs.loading.references import no_such_file
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.script import Script, fill, placeholders
from sarto.configs.schema.section import Section
from sarto.configs.schema.site import Site
from sarto.jobs.stages.graph import Found
from sarto.jobs.stages.script.code.archive import CodeCopy, Project
from sarto.jobs.stages.script.code.listing import PROGRAMS
from sarto.jobs.store.fingerprint import fingerprint

_INTERPRETER = re.compile(r"python[\d.]*|(ba|z|da)?sh|Rscript|julia|perl|ruby|node|lua")


class ScriptSettings(Section):
    script: Script
    code: CodeCopy
    files: dict[str, str]
    """The user's paths among its inputs, with their fingerprints."""
    seed: int = 1


def find_scripts(recipe: Recipe, site: Site) -> Iterator[tuple[str, Found]]:
    own = {
        read.path for script in recipe.scripts.values() for read in script.inputs.values() if not read.source
    }
    domains = (paths for corpus in recipe.corpora.values() for paths in corpus.domains.values())
    data = {Path(path) for paths in (own, *domains) for path in paths}
    projects: dict[str, Project] = {}
    for name, script in recipe.scripts.items():
        with placed(f"scripts.{name}"):
            words = list(_known_words(script))
            _check_program(script, words, site)
            project = projects.setdefault(script.folder, Project(Path(script.folder), data))
            code, archive = project.copy(script, words)
            paths = {role: read.path for role, read in script.inputs.items() if not read.source}
            marks = {path: fingerprint(path) for path in paths.values()}
        settings = ScriptSettings(script=script, code=code, files={p: m.digest for p, m in marks.items()})
        identity = [code.used, {role: marks[path].digest for role, path in paths.items()}]
        yield name, Found(identity, sum(m.bytes for m in marks.values()), settings, {code.archive: archive})


def search_path(path: str) -> str:
    """`python` is the user's own where their PATH has one, and otherwise the one that runs Sarto."""
    return os.pathsep.join([path, str(Path(sys.executable).parent)])


def _known_words(script: Script) -> Iterator[str]:
    """The command with its parameters filled in, since a parameter may name a file of code."""
    space = script.search.space if script.search else {}
    given = {name: f"{{{name}}}" for name in script.placeholders} | script.params
    for word in script.command:
        choices = [{n: v} for n in placeholders(word) if n in space for v in space[n].choice or ()]
        yield from (fill(word, given | choice) for choice in choices or [{}])


def _check_program(script: Script, words: list[str], site: Site) -> None:
    """A container and a site's setup bring programs of their own, which cannot be looked for from here."""
    program, folder = words[0], Path(script.folder)
    only_in_jobs = bool(site.container or site.setup or site.python)
    if placeholders(program) or (only_in_jobs and program.startswith("/")):
        pass
    elif "/" in program:
        if not (path := Path(os.path.normpath(folder / program))).is_file():
            raise InputError(no_such_file(path))
        if not os.access(path, os.X_OK):
            raise InputError(f"{program} is not executable. Run `chmod +x` on it, or name its interpreter.")
    elif not shutil.which(program, path=search_path(site.env.get("PATH", os.environ.get("PATH", "")))):
        if (folder / program).is_file():
            raise InputError(f"there is no program '{program}' on the PATH. For that file, write ./{program}")
        if " " in program or not only_in_jobs:
            advice = "Give each word of the command by itself" if " " in program else "Install it"
            raise InputError(f"there is no program '{program}' on the PATH. {advice}.")
    if _INTERPRETER.fullmatch(Path(program).name) and not {"-c", "-m", "-e"} & set(words[1:3]):
        first = next((word for word in words[1:] if not word.startswith("-")), "")
        path = Path(os.path.normpath(folder / first))
        elsewhere = placeholders(first) or (only_in_jobs and first.startswith("/")) or " " in first
        if path.suffix.lower() in PROGRAMS and not elsewhere and not path.exists():
            raise InputError(no_such_file(path))
