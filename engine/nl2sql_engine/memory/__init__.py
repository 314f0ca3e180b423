"""What is remembered of earlier questions: pins, verified answers, follow-ups."""
