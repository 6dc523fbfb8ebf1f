"""Call logs, statistics, incidents and alerts."""
