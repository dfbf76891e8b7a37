"""How each kind of model is displayed."""
