"""Stages with no settings, for tests of what keeps and shows them."""

from sarto.configs.schema.section import Section
from sarto.jobs.stages.kinds import KINDS


def bare_stage(name, kind, identity, inputs=None, **labels):
    return KINDS[kind].stage(name, Section(), identity, inputs, labels)
