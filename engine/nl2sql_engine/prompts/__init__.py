"""The texts that are sent to the model, and the grammars that constrain its replies."""
