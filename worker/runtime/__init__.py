"""The Celery process: configuration, start-up, tasks and Flower."""
