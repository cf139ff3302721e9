//! A Parquet file as CSV text, which is the form in which a job stores a table.

use std::fmt::Display;
use std::panic::catch_unwind;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde::Deserialize;

use super::dates::{convert_to_days, format_date};
use super::table::{check_decompressed_size, check_size};
use crate::error::{Error, Result};

/// The name that pandas gives to the column of an unnamed index.
const UNNAMED_INDEX: &str = "__index_level_0__";

/// What an integer column counts. The record reader returns times as integers where Parquet's legacy types lack them.
#[derive(Clone, Copy)]
enum IntegerKind {
    Number,
    Timestamp { nanoseconds_per_tick: i128 },
    Duration { nanoseconds_per_tick: i128 },
}

/// The file's `pandas` metadata, which alone records a range index and the unit of a duration.
#[derive(Default, Deserialize)]
struct PandasMetadata {
    index_columns: Vec<PandasIndex>,
    columns: Vec<PandasColumn>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum PandasIndex {
    NamedRange { name: String, start: i64, step: i64 },
    Other(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct PandasColumn {
    field_name: Option<String>,
    numpy_type: Option<String>,
}

pub fn convert_to_csv(bytes: Vec<u8>) -> Result<String> {
    // The record reader panics on the types that it does not implement.
    catch_unwind(|| write_rows(bytes)).unwrap_or_else(|_| Err(make_read_error("a column has an unsupported type")))
}

fn make_read_error(cause: impl Display) -> Error {
    Error::data(format!("the file cannot be read as Parquet ({cause:.200})"))
}

fn write_rows(bytes: Vec<u8>) -> Result<String> {
    let reader = SerializedFileReader::new(Bytes::from(bytes)).map_err(make_read_error)?;
    let metadata = reader.metadata().file_metadata();
    let fields = metadata.schema().get_fields();
    check_size("the Parquet file", metadata.num_rows() as usize, 1)?;
    let row_group_sizes = reader.metadata().row_groups().iter().map(|group| group.total_byte_size() as u64);
    check_decompressed_size(row_group_sizes.fold(0, u64::saturating_add))?;

    let pandas = read_pandas_metadata(metadata);
    let integer_kinds: Vec<IntegerKind> = fields.iter().map(|field| find_integer_kind(field, &pandas)).collect();
    let mut headers: Vec<&str> =
        fields.iter().map(|field| if field.name() == UNNAMED_INDEX { "" } else { field.name() }).collect();
    let mut range_index = None;
    if let [PandasIndex::NamedRange { name, start, step }] = pandas.index_columns.as_slice()
        && !headers.contains(&name.as_str())
    {
        headers.push(name);
        range_index = Some((i128::from(*start), i128::from(*step)));
    }

    // `comment` makes the writer quote a cell that would start a comment line.
    let mut writer = csv::WriterBuilder::new().comment(Some(b'#')).from_writer(Vec::new());
    writer.write_record(headers).map_err(make_read_error)?;
    for (row_index, row) in (0_i128..).zip(reader.get_row_iter(None).map_err(make_read_error)?) {
        let row = row.map_err(make_read_error)?;
        let cells = row.get_column_iter().zip(&integer_kinds).map(|((_, field), &kind)| format_field(field, kind));
        let index_cell = range_index.map(|(start, step)| (start + row_index * step).to_string());
        writer.write_record(cells.chain(index_cell)).map_err(make_read_error)?;
        check_decompressed_size(writer.get_ref().len() as u64)?;
    }
    String::from_utf8(writer.into_inner().map_err(make_read_error)?).map_err(make_read_error)
}

fn read_pandas_metadata(metadata: &FileMetaData) -> PandasMetadata {
    let entry = metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
    entry.and_then(|entry| serde_json::from_str(entry.value.as_ref()?).ok()).unwrap_or_default()
}

fn find_integer_kind(field: &Type, pandas: &PandasMetadata) -> IntegerKind {
    let column = pandas.columns.iter().find(|column| column.field_name.as_deref() == Some(field.name()));
    match (field.get_basic_info().logical_type_ref(), column.and_then(|column| column.numpy_type.as_deref())) {
        (Some(LogicalType::Timestamp(timestamp)), _) => {
            IntegerKind::Timestamp { nanoseconds_per_tick: count_nanoseconds(&timestamp.unit) }
        }
        (Some(LogicalType::Time(time)), _) => {
            IntegerKind::Duration { nanoseconds_per_tick: count_nanoseconds(&time.unit) }
        }
        (_, Some("timedelta64[s]")) => IntegerKind::Duration { nanoseconds_per_tick: 1_000_000_000 },
        (_, Some("timedelta64[ms]")) => IntegerKind::Duration { nanoseconds_per_tick: 1_000_000 },
        (_, Some("timedelta64[us]")) => IntegerKind::Duration { nanoseconds_per_tick: 1000 },
        (_, Some("timedelta64[ns]")) => IntegerKind::Duration { nanoseconds_per_tick: 1 },
        _ => IntegerKind::Number,
    }
}

fn count_nanoseconds(unit: &TimeUnit) -> i128 {
    match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    }
}

fn format_field(field: &Field, kind: IntegerKind) -> String {
    match *field {
        Field::Null => "NA".to_owned(),
        Field::Str(ref text) => text.replace(['\r', '\n'], " "),
        Field::Float(number) => number.to_string(),
        Field::Double(number) => number.to_string(),
        Field::Date(days) => format_date(f64::from(days)),
        Field::Long(ticks) => format_integer(ticks, kind),
        Field::Int(ticks) => format_integer(ticks.into(), kind),
        Field::TimeMillis(ticks) => {
            format_integer(ticks.into(), IntegerKind::Duration { nanoseconds_per_tick: 1_000_000 })
        }
        Field::TimeMicros(ticks) => format_integer(ticks, IntegerKind::Duration { nanoseconds_per_tick: 1000 }),
        Field::TimestampMillis(ticks) => {
            format_integer(ticks, IntegerKind::Timestamp { nanoseconds_per_tick: 1_000_000 })
        }
        Field::TimestampMicros(ticks) => format_integer(ticks, IntegerKind::Timestamp { nanoseconds_per_tick: 1000 }),
        _ => field.to_string(),
    }
}

/// A timestamp is formatted in UTC, and a duration as a number of days.
fn format_integer(ticks: i64, kind: IntegerKind) -> String {
    match kind {
        IntegerKind::Number => ticks.to_string(),
        IntegerKind::Timestamp { nanoseconds_per_tick } => {
            let timestamp = Timestamp::from_nanosecond(i128::from(ticks) * nanoseconds_per_tick);
            timestamp.map_or_else(|_| "timestamp out of range".to_owned(), |timestamp| timestamp.to_string())
        }
        IntegerKind::Duration { nanoseconds_per_tick } => {
            convert_to_days(SignedDuration::from_nanos_i128(i128::from(ticks) * nanoseconds_per_tick)).to_string()
        }
    }
}
