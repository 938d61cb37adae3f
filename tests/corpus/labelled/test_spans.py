from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from sarto.corpus.labelled.spans import Span, bio_tags, to_bio, to_spans

TAGS = ["O", *(f"{prefix}-{label}" for prefix in "BIES" for label in ("PER", "ORG-PA", "ORG_PA"))]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(TAGS), max_size=8))
def test_spans_are_those_of_seqeval_and_survive_conversion_to_bio(tags):
    spans = [Span(first, last + 1, label) for label, first, last in get_entities(tags)]
    assert to_spans(tags) == to_spans(to_bio(tags)) == spans
    assert set(to_bio(tags)) <= set(bio_tags(span.label for span in spans))


def test_bilou_is_bioes_under_other_letters():
    assert to_bio(["U-A", "B-A", "L-A", "U-A"]) == ["B-A", "B-A", "I-A", "B-A"]
