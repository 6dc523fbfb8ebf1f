"""What happened: call logs, figures, incidents and alerts."""
