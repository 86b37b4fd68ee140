"""Reading motifs off a trained map: the MISCORE measure, and refining sites by it."""
