"""The words of a corpus, scored by TF-IDF in bounded memory."""
