"""The lists of English words. They may rank or warn, and refuse only what is unmistakable."""
