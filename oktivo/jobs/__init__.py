"""Background jobs and their schedule, kept in the database and run by Celery."""
