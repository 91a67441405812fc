"""The Celery app, and thin tasks that call the pipeline."""
