"""What a trainer does between the feed and the checkpoint store."""
