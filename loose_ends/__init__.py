"""The Django project: settings, running an installation, the demo, and plumbing that the apps share."""
