"""The tokenize stage: a corpus, or a task's texts, to sequences of an encoder's ids."""

from sarto.configs.errors import InputError
from sarto.corpus.labelled.folder import open_task
from sarto.corpus.labelled.task_corpus import write_task_corpus
from sarto.corpus.shards.folder import open_corpus
from sarto.corpus.tokens.layout import Layout
from sarto.corpus.tokens.token_shards import ShardTokenizer, tokenize_corpus, tokenize_shards
from sarto.jobs.encoders.loading import length_limit, load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.tokenize import TokenizeSettings


def share(context: Context[TokenizeSettings]) -> None:
    if "task" in context.inputs:  # A task is too small to be worth sharing out.
        return
    tokenize_shards(open_corpus(context.inputs["corpus"]), _shard_tokenizer(context), context.pool)


def run(context: Context[TokenizeSettings]) -> None:
    settings, scratch = context.settings, context.scratch
    if task := context.inputs.get("task"):
        corpus, held_out = write_task_corpus(
            scratch / "text", open_task(task), settings.splits, settings.max_chars
        )
    else:
        corpus, held_out = open_corpus(context.inputs["corpus"]), None
    tokenize_corpus(corpus, _shard_tokenizer(context), context.pool, held_out)


def _shard_tokenizer(context: Context[TokenizeSettings]) -> ShardTokenizer:
    """The tokenizer as transformers builds it, which is not always what `tokenizer.json` says."""
    encoder, settings = context.inputs["encoder"], context.settings
    tokenizer = load_tokenizer(encoder)
    if not tokenizer.is_fast:
        raise InputError(
            f"The encoder's {type(tokenizer).__name__} is written in Python. Use an encoder whose tokenizer "
            "the `tokenizers` library runs."
        )
    ids = tokenizer("a")["input_ids"]
    if ids[1:-1] != tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise InputError(
            "The encoder's tokenizer does not put one special token before a text and one after it, as "
            "BERT's and RoBERTa's do. Check its files."
        )
    layout = Layout(ids[0], ids[-1], min(settings.max_length, length_limit(encoder)), settings.join_sentences)
    backend = tokenizer.backend_tokenizer
    return ShardTokenizer(backend.to_str(), backend.encode_special_tokens, layout, context.scratch)
