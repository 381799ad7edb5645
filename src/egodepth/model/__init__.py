"""A trained model."""
