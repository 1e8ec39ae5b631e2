"""An object's state as plain data, and back."""
