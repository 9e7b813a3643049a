"""From steps to bytes."""
