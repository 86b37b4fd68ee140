"""From trained maps to families and subfamilies, their tree, and their labels."""
