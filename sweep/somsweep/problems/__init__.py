"""Problems: each reads one kind of input, and scores what a method returns for it."""
