"""Writes a table as one of many programs might, for the readers' property tests."""

NO_VALUE = ["", "NA", "NaN", "nan", "None", "<NA>", "#N/A", "N/A", "NULL", "."]


def write_table(random, header, rows, *, may_number_rows=True):
    """The text of ``rows``, in which None is a missing value, under ``header`` if that is given."""
    delimiter = random.choice("\t\t,; ")
    missing = random.choice(NO_VALUE[1:] if delimiter == " " else NO_VALUE)
    quotes_text = random.random() < 0.3
    has_decimal_commas = delimiter == ";" and random.random() < 0.5

    def written(value):
        if value is None:
            return missing
        if not isinstance(value, str):
            return str(value).replace(".", "," if has_decimal_commas else ".")
        return f'"{value}"' if quotes_text or delimiter in value else value

    if header and may_number_rows and random.random() < 0.4:  # As pandas and R do.
        rows = [[number, *row] for number, row in enumerate(rows, random.randint(0, 1))]
        header = header if delimiter == " " or random.random() < 0.5 else ["", *header]
    lines = [delimiter.join(map(written, row)) for row in ([header] if header else []) + rows]
    return random.choice(["\n", "\r\n"]).join(lines) + random.choice(["", "\n", "\n\n"])


def moved(random, header, rows):
    """The same table with its columns in a random order."""
    order = random.sample(range(len(header)), len(header))
    header, *rows = ([row[column] for column in order] for row in [header, *rows])
    return header, rows
