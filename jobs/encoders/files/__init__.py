"""What a model's files say, read without torch or transformers, so that the login node can check them."""
