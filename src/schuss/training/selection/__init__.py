"""The search for alpha="cv"."""
