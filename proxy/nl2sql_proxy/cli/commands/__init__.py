"""The commands of `nl2sql`, each imported only when it runs."""
