"""The admin console, its API and the monitoring endpoints."""
