"""From what the user asks for to runs: settings, defaults, grids and identity."""
