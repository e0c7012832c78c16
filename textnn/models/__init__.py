"""The models, composed of one embedding table, one feed-forward block and one output layer."""
