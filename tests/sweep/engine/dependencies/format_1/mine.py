from pathlib import Path


def f(*, x, rate: float = 2):
    with Path("calls.txt").open("a") as file:
        print(0, repr(x), file=file)
    return {"got": repr(x)}
