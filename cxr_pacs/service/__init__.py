"""The processes of a running service, and the supervisor that keeps them alive."""
