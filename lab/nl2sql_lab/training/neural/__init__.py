"""All that needs torch. Nothing imports it until a training begins."""
