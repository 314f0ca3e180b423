"""Records every question and how it ended, and sums those records up."""
