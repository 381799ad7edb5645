"""Camera motion and depth from geometry alone."""
