"""Many runs side by side on Ray, which is imported nowhere else: the search for schedules, and studies."""
