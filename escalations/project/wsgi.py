from loose_ends.config.wsgi import application as application
