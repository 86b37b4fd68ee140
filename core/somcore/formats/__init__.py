"""Reading the files that users bring: text, BED, labels, genomes, peaks and dissimilarities."""
