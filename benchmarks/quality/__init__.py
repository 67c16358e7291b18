"""How good and how large the models are. Nothing here depends on the hardware."""
