"""The files that `zipline run -f` takes."""
