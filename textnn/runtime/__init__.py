"""All that a finished model needs. It stands alone, so an export holds a copy of it."""
