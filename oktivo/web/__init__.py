"""What the doors share: the envelope, error mapping, paging, pages and forms."""
