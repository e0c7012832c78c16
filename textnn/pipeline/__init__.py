"""From a request to a finished run. `train.py` is the whole of it, on one page."""
