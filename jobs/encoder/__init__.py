"""Loading a Hugging Face encoder, and running it on sequences packed end to end without padding."""
