"""Pick the number of segments, say what each is and whether it holds, and write a report.

It needs the `plot` extra.
"""

import argparse
import sys
from pathlib import Path

import altair as alt
import polars as pl
import polars.selectors as cs
from segment_customers import read_table, synthetic_customers

import polars_cluster


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a .parquet or UTF-8 CSV file")
    parser.add_argument("--id", help="the key column")
    parser.add_argument("--outcome", help="a column to profile but not to cluster on")
    parser.add_argument("--report", type=Path, help="where to write an HTML report")
    parser.add_argument("--picture", type=Path, help="where to write a .png or .svg picture")
    arguments = parser.parse_args()
    if arguments.picture and arguments.picture.suffix not in (".png", ".svg"):
        parser.error("--picture must end in .png or .svg")
    sys.stdout.reconfigure(errors="backslashreplace")

    customers = read_table(arguments.file) if arguments.file else synthetic_customers()
    key = arguments.id if arguments.file else "customer_id"
    outcome = arguments.outcome and customers.select(cs.by_name(arguments.outcome))
    features = customers.drop(cs.by_name(arguments.outcome or []))
    segments = features.cluster.kmeans(range(2, 11), id=key)

    print(segments)
    stability = segments.stability()["jaccard"]
    for number, line in enumerate(segments.describe()["description"]):
        print(f"\n{number}: {line}\n   stability {stability[number]:.2f}", end="")
        if outcome is not None:
            print(";", segments.profile(outcome).filter(cluster=number)["trait"][0], end="")
    print("\n\nThe most telling columns:")
    leading = segments.profile().group_by("cluster", maintain_order=True).head(2)
    shown = "cluster", "column", "effect", "median", "median_overall", "level", "share"
    with pl.Config(tbl_rows=20, float_precision=2, tbl_formatting="ASCII_MARKDOWN") as config:
        config.set_tbl_hide_column_data_types().set_tbl_hide_dataframe_shape()
        print(leading.select(shown))

    if arguments.report:
        segments.report(arguments.report, columns=outcome)
    if arguments.picture:
        charts = segments.plot.scatter().properties(width=380, height=440), segments.plot.profile()
        alt.hconcat(*charts).resolve_scale(color="independent").save(arguments.picture)


if __name__ == "__main__":
    try:
        main()
    except (polars_cluster.ClusterError, pl.exceptions.PolarsError, OSError) as error:
        sys.exit(f"error: {error}")
