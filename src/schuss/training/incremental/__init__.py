"""partial_fit."""
