"""What differs between databases: the lexers, the guards, the policies and the sessions."""
