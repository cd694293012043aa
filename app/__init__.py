"""The command line, and everything about a run."""
