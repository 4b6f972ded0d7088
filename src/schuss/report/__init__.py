"""What a fit found: its scores and largest effects, and the HTML page that shows them."""
