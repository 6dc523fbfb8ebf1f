"""Running an installation: commands, start-up checks, serving and backups."""
