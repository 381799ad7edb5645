"""A module for each verb. None imports a heavy library until it runs."""
