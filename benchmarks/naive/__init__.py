"""The baseline: our own libraries, used as their tutorials show."""
