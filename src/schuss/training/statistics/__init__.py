"""Standard errors for unpenalised fits."""
