"""Blocks of dense or CSR rows with their targets and weights, and the checks on them."""
