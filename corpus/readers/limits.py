"""What a file may hold. Each limit is far above real use, and keeps a wrong file from exhausting memory."""

RECORD_CHARS = 16 << 20
"""Characters in a line, a table's row or a JSON record, after decompression."""
COLUMNS = 20_000
"""Columns in a table."""
NESTING = 100
"""Levels of lists and objects in a JSON record."""
SENTENCE_TOKENS = 100_000
"""Tokens in one tagged sentence."""
UNPACKED_BYTES = 512 << 20
"""A workbook or a Word document, unzipped."""
ROW_GROUP_BYTES = 4 << 30
"""The columns that are read from one Parquet row group, decompressed."""
