import json

import openpyxl
import pytest

from sarto.configs.errors import InputError
from sarto.configs.schema.reading import Reading
from sarto.corpus.readers import Notes, looks_tagged, read_tagged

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
    "bars": conll("{token}|{tag}"),
    "prefixes last": conll(
        tags=[["O", "ORG-PA-B", "ORG-PA-I", "ORG-PA-I", *"OOO"], ["PER_B", "PER_B", *"OOO"]]
    ),
    "an object of columns": json.dumps(
        dict(zip(("tokens", "tags"), zip(*SENTENCES, strict=True), strict=True))
    ),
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
    "tags first": conll("{tag}\t{token}"),
    "a document's name first": conll("doc/a\t{n}\t{token}\t{tag}"),
    "doubled line ends": conll().replace("\n", "\r\r\n"),
    "a title": "Entities of 2024\nToken\tTag\n" + conll(),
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


def test_numbered_tokens_may_count_on_across_an_empty_line(write):
    path = write("1\tAda\n2\tran\n\n3\tfar\n\n1\tEva\n2\tsat\n")
    assert looks_tagged(path, Reading())
    assert [tokens for tokens, _ in sentences(path)] == [["Ada", "ran"], ["far"], ["Eva", "sat"]]


def test_sentences_keep_their_ids_and_lines(write):
    path = write("# sent_id = s1\nAda\tB-PER\n\nran\tO\n")
    assert [sentence[2:4] for sentence in read_tagged(path, Reading())] == [("s1", 2), (None, 4)]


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
        ("tokens,tags\n\"['a', 'b'\",O O\n", "line 2: .* is not a list"),
        ("```text\na\tO\nb\tO\n```\n", "Markdown fence"),
        ("a\nb\n", "no column of tags"),
        ("a good film\tpos\na bad film\tneg\n", "does not look like tagged tokens"),
        ('{"tokens": ["a", "b"], "tags": ["O"]}', "line 1: 2 tokens but 1 tags"),
        ('{"tokens": ["a"], "tags": [3]}', "the tag '3'. Write tags by name"),
        ('{"tokens": 7, "tags": "O O"}', "is not a list"),
        ('{"tokens": ["a"], "tags": ["O"]}\n{"tokens": ["b"]}', "line 2: no tags"),
    ],
)
def test_a_fault_is_named_with_its_line(write, content, message):
    with pytest.raises(InputError, match=message):
        sentences(write(content), True)


def warnings_of(path, labelled=None, **settings):
    notes = Notes()
    return list(read_tagged(path, Reading(**settings), labelled, notes)), " ".join(notes.warnings)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Ada\tNNP\nran\tVBD\n.\t.\n\nEva\tNNP\nsat\tVBD\n.\t.\n", "the column 2 is left out"),
        ("word,pos\nAda,NNP\nran,VBD\n\nEva,NNP\nsat,VBD\n", "the column 'pos' is left out"),
        (
            '{"tokens": ["a", "b", "c", "d", "e"], "tags": ["DT", "NN", "VB", "DT", "NN"]}',
            "no token is tagged O",
        ),
        ("".join(f"▁{word}\tO\n" for word in "abcdef"), "every token starts with '▁'"),
        ("Ada\tव्यक्ति\nran\tO\nso\tO\n", "tags with no B- or I-"),
        ("a\tO\n\n" * 30, "every sentence is one token"),
        ("flu\tB\nshot\tI\nis\tO\nin\tO\n", "'B' is read as B-ENTITY"),
        ("s1\ta\tO\ns1\tb\tO\ns2\tc\tO\ns2\td\tO\n", "a sentence ends where the column 1 changes"),
    ],
)
def test_a_reading_that_may_make_no_sense_is_reported(write, content, warning):
    assert warning in warnings_of(write(content))[1]


@pytest.mark.parametrize(
    ("content", "message", "columns"),
    [
        (
            "token\tform\ttag\n" + conll("{n}\t{token}\t{tag}"),
            "look like row numbers.*`columns.text`",
            {"text": 2},
        ),
        ("word\tform\ttag\n" + conll("{tag}\t{token}\t{tag}"), "look like tags.*`columns.text`", {"text": 2}),
    ],
)
def test_tokens_that_are_no_words_are_refused_until_their_column_is_named(write, content, message, columns):
    with pytest.raises(InputError, match=message):
        sentences(write(content))
    assert sentences(write(content), columns=columns) == SENTENCES


def test_one_of_two_columns_that_could_mark_sentences_must_be_chosen(write):
    path = write("".join(f"d{n // 4}\ts{n // 2}\tw{n}\tO\n" for n in range(8)))
    with pytest.raises(InputError, match=r"`columns\.sentence`"):
        sentences(path)
    assert [len(tokens) for tokens, _ in sentences(path, columns={"sentence": 2})] == [2] * 4


def test_a_blank_token_hands_the_start_of_its_entity_on(write):
    content = 'sentence_id,word,tag\n1,Ada,B-PER\n1,"\n",B-PER\n1,Eva,I-PER\n1,ran,O\n2,",",O\n2,so,O\n'
    assert sentences(write(content)) == [
        (["Ada", "Eva", "ran"], ["B-PER", "B-PER", "O"]),
        ([",", "so"], ["O", "O"]),
    ]


def test_a_file_without_full_stops_or_empty_lines_is_never_cut_inside_an_entity(write):
    found = sentences(write("a\tO\nb\tB-X\nc\tI-X\nd\tI-X\n" * 200))
    assert [len(tokens) for tokens, _ in found] == [252, 252, 252, 44]


def test_sentences_know_their_document_and_group(write):
    path = write("-DOCSTART- O\n\na x O\n\nb x O\n\n-DOCSTART- O\nc y O\n\n# newdoc\nd y O\n")
    found, _ = warnings_of(path, columns={"group": 2})
    assert [(sentence.document, sentence.group) for sentence in found] == [
        (1, "x"),
        (1, "x"),
        (2, "y"),
        (3, "y"),
    ]


def test_a_sheet_of_tokens_ends_its_sentences_at_empty_rows(tmp_path):
    book = openpyxl.Workbook()
    for line in f"Word\tTag\n{conll()}".splitlines():
        book.active.append(line.split("\t"))
    book.save(tmp_path / "data.xlsx")
    assert sentences(tmp_path / "data.xlsx") == SENTENCES


@pytest.mark.parametrize(
    "content",
    ["text,tokens,label\na b,\"['a', 'b']\",x\nc d,\"['c', 'd']\",y\n", 'text,labels\na b c,"[1, 0, 1]"\n'],
)
def test_lists_beside_a_text_do_not_make_it_tagged(write, content):
    assert not looks_tagged(write(content), Reading())
