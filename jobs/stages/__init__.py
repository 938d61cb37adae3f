"""The kinds of stage, one file or folder each. `kinds.py` lists them."""
