"""Deciding which cells run next, and in batches of what size."""
