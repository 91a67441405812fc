"""The wire: listener, sender, query."""
