"""The HTML pages: views that call the same actions as the API, and render the files in templates/."""
