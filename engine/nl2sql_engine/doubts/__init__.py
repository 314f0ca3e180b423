"""Doubts about SQL that runs. A doubt changes nothing: it goes to the model, then to the user."""
