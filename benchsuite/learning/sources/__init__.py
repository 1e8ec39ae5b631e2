"""Where batches come from. A source gives every rank the same batch, whichever rank took its steps."""
