"""Segment customers by recency, frequency and spend, and refit a quarter later.

The input is a Parquet file of invoice lines, with the columns of the UCI Online Retail data:
CustomerID, InvoiceNo, InvoiceDate, Quantity and UnitPrice. With none, it makes up such a table.
"""

import argparse
import sys
from datetime import date, datetime

import numpy as np
import polars as pl

import polars_cluster


def synthetic_invoices(customers=3000, lines=40_000):
    rng = np.random.default_rng(0)
    appetite = rng.lognormal(0, 1, customers)
    seconds = pl.Series(rng.integers(373 * 86_400, size=lines))
    return pl.LazyFrame(
        {
            "CustomerID": rng.choice(customers, lines, p=appetite / appetite.sum()),
            "InvoiceNo": np.arange(lines),
            "InvoiceDate": datetime(2010, 12, 1) + (seconds * 1000).cast(pl.Duration("ms")),
            "Quantity": rng.geometric(0.2, lines),
            "UnitPrice": rng.lognormal(1, 0.8, lines).round(2),
        }
    )


def recency_frequency_spend(invoices, end, window="9mo"):
    """Per customer, from the purchases in the window before `end`. Returns are left out."""
    end, when = pl.lit(end).cast(pl.Datetime), pl.col("InvoiceDate").cast(pl.Datetime)
    return (
        invoices.filter(
            when.is_between(end.dt.offset_by(f"-{window}"), end, closed="left"),
            pl.col("CustomerID").is_not_null(),
            pl.col("Quantity") > 0,
            pl.col("UnitPrice") > 0,
        )
        .group_by("CustomerID")
        .agg(
            recency=(end - when.max()).dt.total_days(),
            frequency=pl.col("InvoiceNo").n_unique(),
            spend=(pl.col("Quantity") * pl.col("UnitPrice")).sum().round(2),
        )
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a Parquet file of invoice lines")
    parser.add_argument("-k", type=int, default=4, help="the number of segments")
    for option, default in (("--first", "2011-09-09"), ("--second", "2011-12-10")):
        parser.add_argument(option, type=date.fromisoformat, default=default, help="a window's end")
    arguments = parser.parse_args()
    invoices = pl.scan_parquet(arguments.file) if arguments.file else synthetic_invoices()
    pl.Config(float_precision=2, tbl_rows=30)
    sys.stdout.reconfigure(errors="backslashreplace")

    then = recency_frequency_spend(invoices, arguments.first)
    first = then.cluster.kmeans(arguments.k, id="CustomerID")
    print(f"Segments on {arguments.first}:", first.centers, sep="\n")

    now = recency_frequency_spend(invoices, arguments.second)
    second = now.cluster.kmeans(arguments.k, id="CustomerID", previous=first.model)
    print(f"\nThe same segments on {arguments.second}:", second.centers, sep="\n")

    moves = polars_cluster.compare(first, second).migration
    print("\nWhere each segment's customers went:", moves, sep="\n")
    # Customers change, and so do segments. On the same rows, only the second shows.
    kept = polars_cluster.compare(first.model.predict(now), second).scores["kept"].item()
    print(f"\nThe refit keeps {kept:.1%} of the customers in the segment that the old model gives.")


if __name__ == "__main__":
    try:
        main()
    except (polars_cluster.ClusterError, pl.exceptions.PolarsError, OSError) as error:
        sys.exit(f"error: {error}")
