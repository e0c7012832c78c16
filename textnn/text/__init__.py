"""From text to ids, with no torch."""
