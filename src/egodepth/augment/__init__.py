"""Augmentation ops, policies and schedules."""
