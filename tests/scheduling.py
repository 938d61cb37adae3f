"""Which tests go to the same worker under `--dist loadfile`."""

from xdist.scheduler import LoadFileScheduling

TOGETHER = ("tests/jobs/models/", "tests/jobs/stages/pretrain/", "tests/launcher/report/")
"""Their files share slow fixtures, which each worker would make again."""


class FilesAndFolders(LoadFileScheduling):
    def _split_scope(self, nodeid):
        return next(filter(nodeid.startswith, TOGETHER), None) or super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return FilesAndFolders(config, log) if config.getoption("dist") == "loadfile" else None
