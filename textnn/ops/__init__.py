"""The fast paths, each beside the plain twin that it must equal."""
