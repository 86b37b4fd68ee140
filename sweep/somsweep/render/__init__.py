"""Tables, figures and pages, and writing them without harm to the user's files."""
