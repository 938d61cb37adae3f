import pytest

from benchmarks.ready_corpus import write_corpus
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.stages import terms
from sarto.slurm.in_job.allocation import Allocation
from tests.monitors import StopsAfter
from tests.scored_corpus import domain_sentences
from tests.stage_files import published


def work_on(corpus, scratch, monitor=None, **allocation):
    context = Context(
        "terms", {}, {"corpus": corpus}, scratch, Allocation(**allocation), monitor or Monitor()
    )
    context.out.mkdir(parents=True, exist_ok=True)
    return context


def finish(context):
    terms.KIND.run(context)
    return published(context.out)


@pytest.fixture(scope="module")
def texts():
    return {f"d{n}": domain_sentences(("pa", "bank")[n % 2], 150, n) for n in range(5)}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, texts):
    return write_corpus(tmp_path_factory.mktemp("corpus"), {d: [own] for d, own in texts.items()}).folder


@pytest.fixture(scope="module")
def expected(corpus, tmp_path_factory):
    return finish(work_on(corpus, tmp_path_factory.mktemp("alone")))


@pytest.mark.slow
def test_an_array_that_lost_a_worker_gives_the_same_bytes(corpus, expected, tmp_path):
    terms.KIND.share(work_on(corpus, tmp_path, rank=1, ranks=3))
    counted = {file: file.stat().st_mtime_ns for file in tmp_path.glob("count/*.arrow")}
    assert len(counted) == 2
    assert finish(work_on(corpus, tmp_path, cpus=2)) == expected
    assert {file: file.stat().st_mtime_ns for file in counted} == counted


def test_interrupted_equals_uninterrupted(corpus, expected, tmp_path):
    with pytest.raises(Interrupted):
        terms.KIND.run(work_on(corpus, tmp_path, StopsAfter(3)))
    assert len(list(tmp_path.glob("count/*.arrow"))) == 3
    assert finish(work_on(corpus, tmp_path)) == expected


def test_many_small_documents_rank_like_one_large(texts, expected, tmp_path):
    small = write_corpus(tmp_path / "corpus", {d: [[text] for text in own] for d, own in texts.items()})
    assert finish(work_on(small.folder, tmp_path / "scratch")) == expected
