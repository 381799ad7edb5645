"""Studies: variants of a recipe, trained on the same seeds for the same steps, and scored alike."""
