"""Sampled axes, conditional parameters, and the declarations of repeats and metrics."""

import numpy as np
import pytest
from scipy import stats

import somsweep

TRIAL = {
    "C": {"log_uniform": [1e-3, 1e3]},
    "kernel": {"choice": ["rbf", "linear"]},
    "depth": {"integers": [1, 4]},
    "gamma": {"uniform": [0, 1], "when": {"kernel": "rbf"}},
}


def svm(*, C=1.0, kernel="rbf", depth=1, gamma=None, seed=0):
    assert type(depth) is int
    assert (gamma is None) == (kernel == "linear")
    return {"loss": np.log10(C) ** 2 + (gamma or 0) + seed / 100}


def run(axes, function=svm, **spec):
    spec["axes"] = {"algorithm": [function], **axes}
    return somsweep.run(spec, "out", workers=0, progress=False).squeeze("algorithm").compute()


@pytest.mark.parametrize("design", ["sobol", "latin_hypercube", "random"])
def test_points_follow_their_distributions(here, design):
    cube = run({"trial": {"sample": 64, "design": design, **TRIAL}})
    assert (cube["status"] == 1).all()
    assert set(cube["depth"].values) == {1, 2, 3, 4}
    assert (cube["gamma"].isnull() == (cube["kernel"] == "linear")).all()
    units = (np.log10(cube["C"].values) + 3) / 6
    assert stats.kstest(units, "uniform").pvalue > 0.01
    assert (len(set((64 * units).astype(int))) == 64) == (design != "random")


@pytest.mark.parametrize("design", ["sobol", "random"])
def test_more_points_in_any_order_keep_those_so_far(here, design):
    few = run({"trial": {"sample": 5, "design": design, **TRIAL}})
    more = run({"trial": {"sample": 12, "design": design, **dict(reversed(TRIAL.items()))}})
    assert more["seconds"][:5].values.tolist() == few["seconds"].values.tolist()


def test_scipys_distributions_are_sampled_by_their_quantiles(here):
    trial = {"sample": 32, "C": stats.beta(2, 5), "depth": stats.poisson(3), "kernel": ["linear"]}
    cube = run({"trial": trial})
    assert (cube["status"] == 1).all()
    assert cube["C"].mean() == pytest.approx(2 / 7, abs=0.01)
    assert "beta(2, 5)" in cube.attrs["spec"]


def test_a_conditional_axis_multiplies_only_the_cells_that_get_it(here):
    gamma = {"values": [0.1, 0.2, 0.3], "when": {"kernel": "rbf"}}
    cube = run({"kernel": ["rbf", "linear"], "gamma": gamma, "seed": [0, 1]})
    assert somsweep.status("out").done == (3 + 1) * 2
    assert cube["loss"].sel(seed=0).values.tolist() == [[0.1, 0.2, 0.3], [0, 0, 0]]
    assert somsweep.best(cube)["setting"].values[-2:].tolist() == [
        "kernel=rbf gamma=0.3",
        "kernel=linear",
    ]
    assert somsweep.query(cube, "loss", mean=["gamma", "seed"])["cells"].values.tolist() == [[6, 2]]
    assert somsweep.robustness(cube, over="gamma")["sd"].item() == pytest.approx(0.1)
    assert somsweep.export(cube)["gamma"].fillna(0).tolist()[::2] == [0.1, 0.2, 0.3, 0]
    assert "gamma" not in somsweep.show("out", {"kernel": "linear", "seed": 0}).parameters
    pilot = somsweep.repeats_needed(cube, precision=0.001)
    assert pilot["further_cells"] == 4 * (pilot["needed"] - 2)
    again = run({"kernel": ["linear"], "seed": [0, 1]})
    assert again["seconds"].values.ravel().tolist() == cube["seconds"].values[1, 0].tolist()


def test_sampled_parameters_work_where_axes_do(here, printed):
    cube = run({"trial": {"sample": 64, **TRIAL}, "seed": [0, 1]})
    rbf = cube["loss"].where(cube["kernel"] == "rbf").mean().item()
    selected = somsweep.query(cube, "loss", sel={"kernel": "rbf"}, mean=["trial", "seed"])
    assert selected["loss"].item() == pytest.approx(rbf)
    by_kernel = somsweep.query(cube, "loss", by="kernel", mean="seed")
    assert by_kernel["loss"].sel(kernel="rbf").item() == pytest.approx(rbf)
    assert somsweep.robustness(cube, over="C")["beyond_noise"].item()
    assert not somsweep.robustness(cube, over="depth")["beyond_noise"].item()
    assert somsweep.robustness(cube, over="gamma")["cells"].sum() == 64
    assert somsweep.best(cube, sel={"C": "10..1000"})["C"].min() >= 10
    assert "linear" in printed("table", "robustness", "out", "--over", "C", "--by", "kernel")
    assert "total" in printed("table", "variance", "out")


def test_variance_shares_are_the_ishigami_functions(here):
    def ishigami(*, x, y, z, shift, seed):
        noise = np.random.default_rng([seed, shift, int(1e6 * (x + 4))]).normal(0, 0.1)
        return np.sin(x) * (1 + 0.1 * z**4) + 7 * np.sin(y) ** 2 + noise + shift

    trial = {"sample": 128} | {name: {"uniform": [-np.pi, np.pi]} for name in "xyz"}
    cube = run({"trial": trial, "shift": [0, 4], "seed": [0, 1]}, ishigami)
    alone = somsweep.variance_shares(cube, sel={"shift": 0}).sel(term=list("xyz")).squeeze()
    assert alone["share"].values == pytest.approx([0.3139, 0.4424, 0], abs=0.01)
    assert alone["total"].values == pytest.approx([0.5576, 0.4424, 0.2437], abs=0.01)
    crossed = somsweep.variance_shares(cube).squeeze()
    assert crossed["share"].sel(term="shift") == pytest.approx(4 / 17.84, abs=0.03)
    assert crossed["share"].sum() == pytest.approx(1)


def test_a_conditional_parameter_shares_variance_with_its_condition(here):
    def gated(*, kernel, gamma=0.5):
        return gamma - 0.5

    cube = run(
        {"trial": {"sample": 128, "kernel": TRIAL["kernel"], "gamma": TRIAL["gamma"]}}, gated
    )
    shares = somsweep.variance_shares(cube).sel(term=["kernel", "gamma"]).squeeze()
    assert shares["share"].values == pytest.approx([0, 0.5], abs=0.02)
    assert shares["total"].values == pytest.approx([0.5, 1], abs=0.02)


def test_declared_repeats_and_directions(here):
    @somsweep.method(metrics={"regret": "lower"})
    def play(*, arm, random_state):
        return {"regret": arm + random_state * arm % 3 / 10, "gain": 0}

    axes = {"arm": [2, 1], "random_state": {"count": 4, "replicate": True}}
    cube = run(axes, play)
    assert somsweep.best(cube)["best"] == "arm=1"
    assert somsweep.robustness(cube)["seed_noise"] > 0
    assert "random_state" in somsweep.variance_shares(cube)["term"]
    assert somsweep.best(run(axes, play, metrics={"regret": "higher"}))["best"] == "arm=2"


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"trial": {"sample": 0, **TRIAL}}, "whole number"),
        ({"trial": {"sample": 4}}, "needs a parameter"),
        ({"trial": TRIAL}, "write sample = 64"),
        ({"C": {"log_uniform": [1, 2]}}, "belongs in a sampled axis"),
        ({"trial": {"sample": 4, "design": "latin", **TRIAL}}, "latin_hypercube"),
        ({"trial": {"sample": 4, "C": {"loguniform": [1, 2]}}}, "log_uniform"),
        ({"trial": {"sample": 4, "C": {"log_uniform": [0, 2]}}}, "more than 0"),
        ({"trial": {"sample": 4, "C": {"uniform": [2, 1]}}}, "the lower first"),
        ({"trial": {"sample": 4, "C": stats.beta}}, "with its parameters"),
        ({"trial": {"sample": 4, "C": 3}}, r"under \[settings\]"),
        ({"kernel": ["rbf"], "gamma": {"values": [1], "when": {"kernel": "rfb"}}}, "rbf"),
        ({"gamma": {"values": [1], "when": {"gamma": 1}}}, "circular"),
        ({name: {"count": 2, "replicate": True} for name in ("depth", "seed")}, "only one axis"),
    ],
)
def test_mistakes_are_named(here, axes, message):
    with pytest.raises(somsweep.InputError, match=message):
        run(axes)


def test_a_conditional_parameter_needs_a_default(here):
    with pytest.raises(somsweep.InputError, match="give it a default"):
        run({"a": [0, 1], "b": {"values": [1], "when": {"a": 1}}}, lambda *, a, b: a + b)
