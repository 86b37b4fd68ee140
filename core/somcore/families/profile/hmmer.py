"""Profiles in HMMER's text format, version 3/f."""

import numpy as np

from somcore.families.neurons import Floats
from somcore.families.profile.profiles import Profile
from somcore.sequences import DNA, PROTEIN, decode

ALPHABETS = {PROTEIN: "amino", DNA: "DNA"}

# HMMER finds where unrelated sequences' scores lie by simulation. These lines, in the log2 of the
# columns, stand in for that: experiments/fit_hmmer_statistics.py fits them to its results.
_STATISTICS = {
    PROTEIN: {"MSV": (-2.24, -1.095), "VITERBI": (-2.05, -1.182), "FORWARD": (-0.26, -0.663)},
    DNA: {"MSV": (-3.06, -0.929), "VITERBI": (-2.43, -1.081), "FORWARD": (1.06, -0.797)},
}
_EDGE_CORRECTION = 1.44  # Of the scores' slope, as in Eddy 2008, PLoS Comput Biol 4:e1000069.


def format_hmm(name: str, profile: Profile, letters: str, background: Floats) -> str:
    """One record of a file of profiles. ``letters`` must be among `ALPHABETS`."""
    emissions, columns = profile.odds * background, len(profile)
    information = max(np.sum(emissions * np.log2(profile.odds)), 1.0)
    slope = np.log(2) + _EDGE_CORRECTION / information
    lines = [
        "HMMER3/f [somsweep]",
        f"NAME  {name}",
        f"LENG  {columns}",
        *[f"MAXL  {2 * columns + 50}"] * (letters == DNA),  # The longest hit that nhmmer expects.
        f"ALPH  {ALPHABETS[letters]}",
        *["RF    no", "MM    no", "CONS  yes", "CS    no", "MAP   no"],
        *(
            f"STATS LOCAL {score:8} {intercept + gradient * np.log2(columns):8.4f} {slope:8.5f}"
            for score, (intercept, gradient) in _STATISTICS[letters].items()
        ),
        "HMM     " + "".join(f"{letter:>6}   " for letter in letters),
        "            m->m     m->i     m->d     i->m     i->i     d->m     d->d",
        f"  COMPO {_costs(emissions.mean(axis=0))}",
    ]
    inserts, transitions = f"        {_costs(background)}", profile.transitions.copy()
    # Before the first column no delete state exists, and after the last there is none to go to.
    first = np.r_[transitions[0, :5], 1, 0]
    transitions[-1] = [1 - transitions[-1, 1], transitions[-1, 1], 0, *transitions[-1, 3:5], 1, 0]
    lines += [inserts, f"        {_costs(first)}"]
    for column, letter in enumerate(decode(emissions.argmax(axis=1), letters)):
        lines.append(f"{column + 1:7} {_costs(emissions[column])}      - {letter.lower()} - - -")
        lines += [inserts, f"        {_costs(transitions[column])}"]
    return "\n".join([*lines, "//", ""])


def _costs(chances: Floats) -> str:
    with np.errstate(divide="ignore"):
        costs = np.abs(np.log(chances)).tolist()
    return "".join(f" {cost:8.5f}" for cost in costs).replace("inf", "  *")
