"""Users' files, as they come: one way of reading for corpora, tasks and predictions.

Importing this package loads none of the formats' libraries.
"""

# ruff: noqa: F401 (These are the names that it offers.)
from sarto.corpus.readers.documents import FilePart, check_corpus, read_documents, split_file
from sarto.corpus.readers.files import File, FileListing, list_files
from sarto.corpus.readers.findings import Notes, Unreadable
from sarto.corpus.readers.rows import Row, read_rows
from sarto.corpus.readers.sentences import Tagged
from sarto.corpus.readers.tagged import looks_tagged, read_tagged
