"""One job explained: why it waits, or how it ended and what it used."""
