"""Readers, the frame cache, the batch type and the rendered street."""
