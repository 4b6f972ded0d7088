"""The fitted model: its settings, predictions, history and file. Nothing here imports scikit-learn."""
