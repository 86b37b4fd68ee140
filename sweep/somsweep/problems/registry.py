"""Where the problems live. Each is imported only when a method of a spec belongs to it."""

PROBLEMS = {
    "plain": "somsweep.problems.plain:Plain",
    "motifs": "somsweep.problems.motifs:Motifs",
    "families": "somsweep.problems.families:Families",
}
