"""Workers in the jobs of a batch scheduler: SLURM, PBS, Grid Engine or LSF."""
