"""How GD, SGD and SAGA run. solve.py is the way in."""
