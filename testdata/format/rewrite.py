"""Makes rewritten/ from the version 1 sample, as users of DuckDB and pyarrow would."""

from pathlib import Path

import duckdb
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

HERE = Path(__file__).parent
SAMPLE = HERE / "v1" / "sample.parquet"
OUT = HERE / "rewritten"

SELECTIONS = {
    "duckdb": "*",
    "duckdb-reordered": "body, [1, 2] AS extra, id::VARCHAR AS id, * EXCLUDE (body, id)",
    "duckdb-blanked": "* REPLACE (NULL AS reply, NULL AS prefix,"
    " epoch_ms(epoch_us(arrival) // 1000)::TIMESTAMP_MS AS arrival)",
    "duckdb-dropped": "* EXCLUDE (body, cached_tokens)",
    "duckdb-struct": "* REPLACE ({'seed': 1} AS body)",
    "duckdb-decimal": "* REPLACE (ttft_ms::DECIMAL(9, 3) AS ttft_ms)",
    "duckdb-null": "* REPLACE (NULL AS arrival)",
    "duckdb-newer": "99 AS v, id, kind",
    "duckdb-other": "id, ttft_ms",
}


def main() -> None:
    for name, selection in SELECTIONS.items():
        duckdb.execute(f"COPY (SELECT {selection} FROM '{SAMPLE}') TO '{OUT / name}.parquet'")

    table = pq.read_table(SAMPLE)
    pq.write_table(table, OUT / "pyarrow.parquet", store_schema=False)
    pq.write_table(
        table,
        OUT / "pyarrow-int96.parquet",
        store_schema=False,
        use_deprecated_int96_timestamps=True,
    )
    nanoseconds = table["arrival"].cast(pa.timestamp("ns", "UTC"))
    pq.write_table(
        table.set_column(3, "arrival", nanoseconds),
        OUT / "pyarrow-nanoseconds.parquet",
        store_schema=False,
        use_compliant_nested_type=False,
    )


if __name__ == "__main__":
    main()
