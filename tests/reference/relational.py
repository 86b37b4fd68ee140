"""Relational and median clustering, and local alignment, as plain loops over their equations."""

import math


def distance(squared, item, weights):
    """(D a)_i - a' D a / 2."""
    items = range(len(weights))
    mean = sum(squared[item][other] * weights[other] for other in items)
    spread = sum(weights[a] * squared[a][b] * weights[b] for a in items for b in items)
    return mean - spread / 2


def label_distance(labels, item, members):
    """Squared, from an item's one-hot label to the members' mean label."""
    return sum(
        (
            (labels[item] == label)
            - sum(
                w for w, member_label in zip(members, labels, strict=True) if member_label == label
            )
        )
        ** 2
        for label in set(labels)
    )


def shares(distances, assignment, width, apart):
    """One item's h_ij, given its distance to each prototype."""
    order = sorted(range(len(distances)), key=distances.__getitem__)
    if assignment == "k_means":
        return [float(prototype == order[0]) for prototype in range(len(order))]
    if assignment == "neural_gas":
        return [math.exp(-order.index(prototype) / width) for prototype in range(len(order))]
    if assignment == "annealing":
        odds = [math.exp((min(distances) - each) / width) for each in distances]
        return [each / sum(odds) for each in odds]
    return [math.exp(-each / (2 * width**2)) for each in apart[order[0]]]


def train(squared, initial, widths, prototype, assignment, apart=None, labels=None):
    """Each prototype's weights over the items. Labels count half, on the items' own scale."""
    items = range(len(squared))
    weights = members = [[float(item == start) for item in items] for start in initial]
    unit = sum(map(sum, squared)) / len(items) ** 2
    if labels:
        label_unit = sum(2 * (a != b) for a in labels for b in labels) / len(items) ** 2
    for width in widths:
        rows = []
        for item in items:
            distances = [distance(squared, item, each) / unit for each in weights]
            if labels:
                distances = [
                    (distance + label_distance(labels, item, each) / label_unit) / 2
                    for distance, each in zip(distances, members, strict=True)
                ]
            rows.append(shares(distances, assignment, width, apart))
        weights = members = [
            [share / sum(column) for share in column] if sum(column) > 1e-100 else previous
            for column, previous in zip(zip(*rows, strict=True), members, strict=True)
        ]
        if prototype == "median":
            medians = [
                min(items, key=lambda centre, h=h: sum(h[i] * squared[i][centre] for i in items))
                for h in members
            ]
            weights = [[float(item == median) for item in items] for median in medians]
    return weights


def local_alignment(first, second, substitution, first_gap, further_gap):
    """Gotoh's three recurrences."""
    best = [[0] * (len(second) + 1) for _ in range(len(first) + 1)]
    down, across = ([[-math.inf] * len(row) for row in best] for _ in range(2))
    for i, a in enumerate(first, 1):
        for j, b in enumerate(second, 1):
            down[i][j] = max(down[i - 1][j] - further_gap, best[i - 1][j] - first_gap)
            across[i][j] = max(across[i][j - 1] - further_gap, best[i][j - 1] - first_gap)
            best[i][j] = max(0, best[i - 1][j - 1] + substitution(a, b), down[i][j], across[i][j])
    return max(map(max, best))
