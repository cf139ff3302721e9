"""Writes the binary data files in this directory. Needs pandas, pyarrow, odfpy and xlwt."""

import datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import xlwt

DIRECTORY = Path(__file__).parent
DATES = [datetime.date(2020, 1, day) for day in (1, 2, 4)]
VALUES = [1.234, 987.0, -0.5]

frame = pd.DataFrame({"site": "#1", "time": DATES, "u": VALUES})
frame.to_parquet(DIRECTORY / "dates.parquet")
frame.to_parquet(DIRECTORY / "zstd.parquet", compression="zstd")
frame[["time", "u"]].to_excel(DIRECTORY / "dates.ods", engine="odf", startrow=2, startcol=1, index=False)

timestamps = pd.DatetimeIndex(DATES, name="time").as_unit("ns")
decimals = [Decimal(str(value)) for value in VALUES]
pd.DataFrame({"u": decimals}, timestamps).to_parquet(DIRECTORY / "nanoseconds.parquet", compression="gzip")
pd.DataFrame({"u": VALUES}, pd.to_timedelta([6, 12, 36], "h").rename("time")).to_parquet(
    DIRECTORY / "durations.parquet"
)
pd.DataFrame({"u": VALUES}, pd.RangeIndex(10, 25, 5, name="time")).to_parquet(DIRECTORY / "range-index.parquet")

workbook = xlwt.Workbook()
sheet = workbook.add_sheet("Data")
sheet.write(1, 1, "time")
sheet.write(1, 2, "u")
for row, (date, value) in enumerate(zip(DATES, VALUES, strict=True), start=2):
    sheet.write(row, 1, date, xlwt.easyxf(num_format_str="DD/MM/YY"))
    sheet.write(row, 2, value)
workbook.save(DIRECTORY / "dates.xls")
