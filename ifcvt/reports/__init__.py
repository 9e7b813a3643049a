"""Reports for terminals, bug trackers and browsers."""
