"""Tables, work queue, stored files, result queries."""
