"""Times every page, management route, importer, job and command, against the targets."""
