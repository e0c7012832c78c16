"""What is done with data and a run, beside training: inspecting, reviewing, filtering and answering in bulk."""
