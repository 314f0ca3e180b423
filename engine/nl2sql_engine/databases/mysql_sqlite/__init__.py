"""What MySQL and SQLite share: a guard and policies that work on tokens."""
