"""What is read from a finished study or run."""
