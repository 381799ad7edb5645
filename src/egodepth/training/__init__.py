"""The recipe, the presets and the one trainer."""
