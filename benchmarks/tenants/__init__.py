"""What one organization's load costs another."""
