import json

import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import looks_tagged, read_tagged

SENTENCES = [
    (["#", "Comune", "di", "Forlì", ",", '"', "O"], ["O", "B-ORG-PA", "I-ORG-PA", "I-ORG-PA", "O", "O", "O"]),
    (["#Ada", "Eva", "sono", "qui", ";"], ["B-PER", "B-PER", "O", "O", "O"]),
]


def conll(line="{token}\t{tag}", before="", tags=None):
    return "\n".join(
        before
        + "".join(
            line.format(token=token, tag=tag, n=n) + "\n"
            for n, (token, tag) in enumerate(zip(tokens, tags[index] if tags else own, strict=True), 1)
        )
        for index, (tokens, own) in enumerate(SENTENCES)
    )


def jsonl(tags):
    return "".join(json.dumps({"tokens": tokens, tags: own}) + "\n" for tokens, own in SENTENCES)


def sentences(path, labelled=None, **settings):
    return [sentence[:2] for sentence in read_tagged(path, Reading(**settings), labelled)]


FORMS = {
    "tabs": conll(),
    "spaces": conll("{token} {tag}"),
    "aligned": conll("{token:<12}  {tag} "),
    "CoNLL-2003": "-DOCSTART- -X- -X- O\n\n" + conll("{token} NN I-NP {tag}"),
    "a column after the tags": conll("{token}\t{tag}\t0.9"),
    "numbered, with comments": conll("{n}\t{token}\t_\t{tag}", before="# text = O tempora\n# checked\n"),
    "header": "Token\tTag\n" + conll(),
    "trailing tabs": conll().replace("\n", "\t\n"),
    "many empty lines": "\n\n" + conll().replace("\n\n", "\n \n\n") + "\n\n",
    "windows": conll().replace("\n", "\r\n").encode("cp1252"),
    "utf-16": conll().encode("utf-16"),
    "saved by a spreadsheet": "word;tag\n"
    + conll("{token};{tag}").replace('";', '"""";').replace(";;", '";";').replace("\n\n", "\n;\n"),
    "IOB1": conll(tags=[["O", *["I-ORG-PA"] * 3, "O", "O", "O"], ["I-PER", "B-PER", "O", "O", "O"]]),
    "BIOES": conll(tags=[["O", "B-ORG-PA", "I-ORG-PA", "E-ORG-PA", *"OOO"], ["S-PER", "S-PER", *"OOO"]]),
    "JSON Lines": jsonl("tags"),
    "JSON Lines with ner_tags": jsonl("ner_tags"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sentences(write, form):
    path = write(FORMS[form], "data.txt")
    assert looks_tagged(path, Reading())
    assert sentences(path, True) == sentences(path) == SENTENCES
    assert sentences(path, False) == [(tokens, None) for tokens, _ in SENTENCES]


def test_tokens_alone_have_no_tags(write):
    assert sentences(write(conll("{token}"))) == [(tokens, None) for tokens, _ in SENTENCES]


def test_sentences_keep_their_ids_and_lines(write):
    path = write("# sent_id = s1\nAda\tB-PER\n\nran\tO\n")
    assert [sentence[2:] for sentence in read_tagged(path, Reading())] == [("s1", 2), (None, 4)]


def test_types_without_a_prefix_mark_runs_of_tokens(write):
    path = write("Ada\tPER\nByron\tPER\nwas\tO\nhere\tO\n")
    assert sentences(path)[0][1] == ["B-PER", "I-PER", "O", "O"]


def test_one_of_two_tag_columns_must_be_chosen(write):
    path = write(conll("{token}\t{tag}\tO"))
    with pytest.raises(InputError, match=r"columns 2 and 3 all hold tags\. Set `columns\.label`"):
        sentences(path)
    assert sentences(path, columns={"label": 2}) == SENTENCES


@pytest.mark.parametrize("content", ["good film\tB-movie\nbad\tpos\nfine\tneg\n", "O que\nVi O filme\nsim\n"])
def test_texts_are_not_taken_for_tokens(write, content):
    assert not looks_tagged(write(content), Reading())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tO\nb\tO\nc\nd\tO\n", "line 3: 'c' has no tag"),
        ("a O\nb O\nNew York B-LOC\n", "line 3: .* has 3 columns"),
        ("a\tO\nb\tO\n\nc\t0\n", "line 4: .* the tag '0'"),
        ("a\tO\nb\tO\nc\tB-\n", "the tag 'B-'"),
        ("a\nb\n", "no column of tags"),
        ("a good film\tpos\na bad film\tneg\n", "does not look like tagged tokens"),
        ('{"tokens": ["a", "b"], "tags": ["O"]}', "line 1: 2 tokens but 1 tags"),
        ('{"tokens": ["a"], "tags": [3]}', "the tag '3'. Write tags by name"),
        ('{"tokens": "a b", "tags": "O O"}', "is not a list"),
        ('{"tokens": ["a"], "tags": ["O"]}\n{"tokens": ["b"]}', "line 2: no tags"),
    ],
)
def test_a_fault_is_named_with_its_line(write, content, message):
    with pytest.raises(InputError, match=message):
        sentences(write(content), True)
