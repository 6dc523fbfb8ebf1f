"""What the doors share: the envelope, error mapping, paging and page helpers."""
