"""Has the model write SQL for a question, and checks, repairs and tries what it writes."""
