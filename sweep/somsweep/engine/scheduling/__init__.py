"""Deciding which cells run next, in batches of what size, and which a race drops."""
