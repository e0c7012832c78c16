"""A model behind HTTP. `process.serve` starts it, and `app.create_app` puts its parts together."""
