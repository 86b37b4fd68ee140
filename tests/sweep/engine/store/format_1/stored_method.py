import somsweep


@somsweep.method(version=1)
def every_kind(dataset, *, n, rate=0.5):
    if n == 3:
        raise somsweep.Refused("three is too many")
    return {
        "number": n * rate,
        "word": dataset.ids[0] * n,
        "curve": ("epoch", list(range(n))),
        "hit": somsweep.Table({"at": list(range(n))}),
    }
