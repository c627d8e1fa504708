"""Django's settings, root URLs and WSGI application."""
