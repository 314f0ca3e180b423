"""The sources from which a knowledge file is drafted."""
