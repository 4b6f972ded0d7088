"""From data and settings to a fitted model. Nothing here imports scikit-learn."""
