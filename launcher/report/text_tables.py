"""The tables of what `results.json` says about unlabelled text: corpora, terms, pretraining and fill-mask."""

from dataclasses import replace
from typing import Any

from sarto.jobs.reporting.table import NOTHING, Cell, Table, between, count, number, percent, size

_WORDS = {"random": "random", "random_single": "one-token", "domain": "domain"}
_WORDS_NOTE = "One-token words are those of the random ones that are a single token in every encoder."

Results = dict[str, Any]


def corpus_tables(results: Results) -> list[Table]:
    tables = []
    for name, corpus in results["corpora"].items():
        domains = dict(corpus["domains"])
        encoders = list(next(iter(domains.values()))["tokens"])
        rows = [(Cell(domain), figures) for domain, figures in domains.items()]
        if len(domains) > 1:
            total = {key: sum(d[key] for d in domains.values()) for key in rows[0][1] if key != "tokens"}
            total["tokens"] = {e: sum(d["tokens"][e] for d in domains.values()) for e in encoders}
            rows.append((Cell("all", strong=True), total))
        sizes = [
            [
                first,
                size(d["bytes"]),
                count(d["sentences"]),
                *map(count, d["tokens"].values()),
                percent(d["share"], ".1f"),
            ]
            for first, d in rows
        ]
        tokens = ["Tokens"] if len(encoders) == 1 else [f"Tokens, {encoder}" for encoder in encoders]
        tables.append(
            Table(
                f"corpus.{name}", f"Corpus {name}", ["Domain", "Size", "Sentences", *tokens, "Share %"], sizes
            )
        )
        columns = {
            "Files": "files",
            "Files skipped": "skipped_files",
            "Sentences read": "sentences_read",
            "Duplicates": "duplicates",
            "Too short": "too_short",
            "Too long": "too_long",
            "Held out": "held_out_sentences",
        }
        counts = [[first, *(count(d[key]) for key in columns.values())] for first, d in rows]
        title = f"Corpus {name}: what was read and left out"
        tables.append(Table(f"cleaning.{name}", title, ["Domain", *columns], counts, printed=False))
    return tables


def vocabulary_table(results: Results) -> Table:
    def change(pair: dict[str, Any], spec: str) -> Cell:
        ends = {key: pair[key] for key in ("before", "after")}
        return Cell(
            NOTHING if pair["before"] is None else " → ".join(format(v, spec) for v in ends.values()), ends
        )

    vocabularies = results["vocabularies"]
    rows = [
        [
            Cell(name),
            count(v["added"]),
            change(v["tokens"], ",.0f"),
            change({key: value / 1e6 for key, value in v["parameters"].items()}, ".1f"),
            change(v["tokens_per_word"]["all"], ".2f"),
        ]
        for name, v in vocabularies.items()
    ]
    notes = [f"{name}: {v['shortfall']}" for name, v in vocabularies.items() if v["shortfall"]]
    header = ["Encoder", "Terms", "Vocabulary", "Parameters, millions", "Tokens a word"]
    return Table("vocabularies", "New terms, and what they changed", header, rows, notes)


def overlap_table(name: str, vocabulary: dict[str, Any]) -> Table:
    domains, by_domain = vocabulary["domains"], vocabulary["tokens_per_word"]["domains"]
    rows = [
        [
            Cell(domain),
            *(percent(share, shade=share) for share in vocabulary["overlap"][i]),
            percent(vocabulary["exclusive"][i]),
            *(number(by_domain.get(domain, {}).get(when)) for when in ("before", "after")),
        ]
        for i, domain in enumerate(domains)
    ]
    header = ["Domain", *domains, "Only here", "Tokens a word before", "Tokens a word after"]
    notes = ["Shaded: the percentage of the added terms that occur in both domains."]
    return Table(f"overlap.{name}", f"{name}: the new terms by domain", header, rows, notes, printed=False)


def terms_table(name: str, vocabulary: dict[str, Any]) -> Table:
    rows = [
        [
            Cell(term["word"]),
            Cell(" ".join(term["pieces"])),
            count(term["count"]),
            number(term["score"], ",.1f"),
        ]
        for term in vocabulary["first_terms"]
    ]
    title = f"{name}: the first {len(rows):,} of {vocabulary['added']:,} new terms"
    header = ["Term", "Its pieces before", "Occurrences", "TF-IDF"]
    return Table(f"terms.{name}", title, header, rows, text_columns=2, printed=False)


def pretraining_table(results: Results) -> Table:
    rows = [
        [
            *(Cell(name), count(p["steps"]), number(p["epochs"]), count(p["tokens"])),
            *(number(p[f"held_out_loss_{when}"], ".3f") for when in ("before", "after")),
        ]
        for name, p in results["pretraining"].items()
    ]
    header = ["Encoder", "Steps", "Epochs", "Tokens", "Loss before", "Loss after"]
    return Table("pretraining", "Pretraining, with the loss on held-out text", header, rows)


def fill_mask_tables(name: str, test: dict[str, Any]) -> list[Table]:
    """The accuracies, their intervals, and then the examples."""
    rows, intervals, above = [], [], ("", "")
    for row in test["scores"]:
        domain, words = row["domain"], _WORDS[row["words"]]
        first = [
            Cell("" if domain == above[0] else domain, {"": domain}),
            Cell("" if (domain, words) == above else words, {"": words}),
            Cell(row["encoder"]),
            count(row["count"]),
        ]
        rows.append([*first, *(percent(top["accuracy"]) for top in row["top"])])
        intervals.append([*first, *(between(top["interval"]) for top in row["top"])])
        above = (domain, words)
    header = ["Domain", "Words", "Encoder", "Count", *(f"Top-{k}" for k in test["k"])]
    table = Table(
        f"fill-mask.{name}", f"Fill-mask {name}: accuracy", header, rows, [_WORDS_NOTE], text_columns=3
    )
    title = f"Fill-mask {name}: 95% Wilson intervals"
    return [
        table,
        replace(table, name=f"fill-mask-intervals.{name}", title=title, rows=intervals, printed=False),
        *(_example(name, example) for example in test["examples"]),
    ]


def _example(name: str, example: dict[str, Any]) -> Table:
    def cell(candidates: list[dict[str, Any]], rank: int) -> Cell:
        if rank >= len(candidates):
            return Cell(NOTHING)
        word, probability = candidates[rank]["word"], candidates[rank]["probability"]
        return Cell(
            f"{word} ({probability:.1%})",
            {"": word, "probability": probability},
            strong=word == example["word"],
        )

    lists = example["candidates"]
    rows = [
        [Cell(str(rank + 1)), *(cell(candidates, rank) for candidates in lists.values())]
        for rank in range(max(map(len, lists.values())))
    ]
    title, notes = f"{example['domain']}: {example['text']}", [f"The masked word is “{example['word']}”."]
    return Table(
        f"fill-mask-example.{name}.{example['domain']}",
        title,
        ["Rank", *lists],
        rows,
        notes,
        1 + len(lists),
        False,
    )
