"""The web app. Each folder here has a folder of the same name in `templates`."""
