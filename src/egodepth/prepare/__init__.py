"""Footage into cached clips."""
