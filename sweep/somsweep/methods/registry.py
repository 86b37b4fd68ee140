"""Where the built-in methods live. Each is imported only when a spec names it."""

_METHODS_BY_MODULE = {
    "motifs.read": ["read", "read_s", "read_f"],
    "motifs.reconstructions": ["sombrero", "somea"],
    "motifs.discover": ["discover", "discover_cell"],
    "motifs.discover_set": ["discover_set"],
    "programs": ["meme", "streme", "alignace", "weeder", "command"],
    "families.sohmmm": ["sohmmm", "sohmmm_profile", "composite_hmm"],
    "families.consensus": ["cluster_search", "cluster_consensus"],
    "families.relational": [
        "relational_ng",
        "relational_kmeans",
        "median_ng",
        "median_kmeans",
        "deterministic_annealing",
        "supervised_relational_ng",
        "supervised_relational_som",
        "supervised_relational_hyperbolic_som",
        "supervised_relational_kmeans",
        "supervised_median_ng",
    ],
}

METHODS = {
    name: f"somsweep.methods.{module}:{name}"
    for module, names in _METHODS_BY_MODULE.items()
    for name in names
}
# What the names stand for in a spec that has no sequences.
METHODS_WITHOUT_SEQUENCES = METHODS | {"command": "somsweep.methods.programs.command:plain_command"}
