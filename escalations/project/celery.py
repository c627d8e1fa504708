from loose_ends.core.celery import app as app
