"""Users' files, as they come: one way of reading for corpora, tasks and predictions.

Importing this package loads none of the formats' libraries.
"""

from sarto.corpus.readers.documents import Part, check_corpus, read_documents, split_file
from sarto.corpus.readers.files import File, Listing, Skipped, data_files, list_files
from sarto.corpus.readers.findings import Notes, Unreadable
from sarto.corpus.readers.rows import Row, read_rows
from sarto.corpus.readers.tagged import Tagged, looks_tagged, read_tagged

__all__ = [
    "File",
    "Listing",
    "Notes",
    "Part",
    "Row",
    "Skipped",
    "Tagged",
    "Unreadable",
    "check_corpus",
    "data_files",
    "list_files",
    "looks_tagged",
    "read_documents",
    "read_rows",
    "read_tagged",
    "split_file",
]
