"""One module for each family of formats. Each turns its input into a `Table`."""
