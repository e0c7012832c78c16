"""What other people trained: word vectors, tokenizers and transformers, from files and from the hub."""
