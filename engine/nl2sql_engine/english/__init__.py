"""The rules that read a question's English words. They do not apply to other languages."""
