"""Score Parquet files with a saved model, in memory that does not grow with the rows.

With no arguments, it makes up a model and a night's customers in a temporary folder.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import polars as pl
from segment_customers import synthetic_customers

import polars_cluster

# A column that moves by more deviations than this, or a like share of its levels, is reported.
NOTABLE_SHIFT = 0.2
NOTABLE_RATE = 0.05


def score(model_path, source, target):
    model, rows = polars_cluster.load(model_path), pl.scan_parquet(source)
    # Readers of the target never see half a night's rows.
    draft = target.parent / f".{target.name}.partial"
    try:
        model.predict(rows).sink_parquet(draft)
        drift = model.drift(rows)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

    print(model, f"\nScored {drift.clusters['rows_now'].sum():,} rows:", drift.clusters, sep="\n")
    changed = drift.columns.filter(
        (pl.col("shift").abs() > NOTABLE_SHIFT)
        | (pl.col("unseen_rate") > NOTABLE_RATE)
        | (pl.col("null_rate_now") - pl.col("null_rate_then") > NOTABLE_RATE)
    )
    if changed.height:
        print("\nThese columns have drifted, so consider a refit:", changed, sep="\n")


def demonstrate(folder):
    synthetic_customers().cluster.kmeans(4, id="customer_id").model.save(folder / "segments.model")
    tonight = synthetic_customers(200_000).with_columns(
        pl.col("yearly_spend") * 1.6, pl.col("channel").replace("store", "kiosk")
    )
    tonight.write_parquet(folder / "tonight.parquet")
    score(folder / "segments.model", folder / "tonight.parquet", folder / "scored.parquet")


def main():
    pl.Config(float_precision=2, tbl_rows=25)
    sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            return demonstrate(Path(folder))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_path", type=Path, help="a file from model.save")
    parser.add_argument(
        "source", help="a Parquet file, a folder, or a pattern such as 'new/*.parquet'"
    )
    parser.add_argument("target", type=Path, help="the Parquet file to write")
    return score(**vars(parser.parse_args()))


if __name__ == "__main__":
    try:
        main()
    except (polars_cluster.ClusterError, pl.exceptions.PolarsError, OSError) as error:
        sys.exit(f"error: {error}")
