"""The language models. All read rows of ids: each row starts with an empty context, and holds its line ends."""
