use std::io::{Cursor, Write};

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};
use serde_json::{Value, json};

use super::*;
use crate::error::Code;

const NA: f64 = f64::NAN;
/// 2020-01-01 is 50 years of 365 days, and 12 leap days, after 1970-01-01.
const Y2020: f64 = 18_262.0;

fn wanted(names: &[&str]) -> Vec<Wanted> {
    names.iter().map(|&name| Wanted { name: name.into(), header: name.into(), is_time: name == "time" }).collect()
}

/// A string is CSV text, and an object is columns.
fn read(source: impl Into<Value>, names: &[&str]) -> Result<Table> {
    Table::read(&Source::try_from(source.into()).unwrap(), "data", &wanted(names))
}

#[track_caller]
fn assert_column(table: &Table, name: &str, expected: &[f64]) {
    // Through text, so that NaN equals itself.
    assert_eq!(format!("{:?}", table.column(name)), format!("{:?}", Some(expected)), "{table:?}");
}

#[track_caller]
fn assert_y(source: impl Into<Value>, expected: &[f64]) {
    assert_column(&read(source, &["time", "y"]).unwrap(), "y", expected);
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &[&str]) {
    let message = result.unwrap_err().message;
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[track_caller]
fn assert_y_refused(source: impl Into<Value>, words: &[&str]) {
    assert_refused(read(source, &["time", "y"]), words);
}

#[test]
fn layouts_read_like_the_clean_file() {
    for text in [
        "time,y\n1,0.5\n2,NA\n3,-1250.25\n",
        "\u{feff}time,y\r\n1,0.5\r\n2,\r\n3,-1250.25",
        "time,y\r1,0.5\r2,null\r3,-1250.25\r",
        "time;y\n1;0,5\n2;#N/A\n3;-1.250,25\n",
        "sep=;\ntime;y\n1;0,5\n2;\n3;−1\u{a0}250,25\n",
        "TIME\tY\n1\t0,5\n2\tnan\n3\t-1250,25\n",
        "time|y\n1|5e-1\n2\n3|-1'250.25\n",
        " time , \"y\" \n 1 , 0.5 \n  \n2, na\n,\n3,\"-1,250.25\"\n,\n",
        "Flow, in m3/s\nVariable,y\nInterval,5\n\n,\ntime,y\n1,0.5\n2,\n3,-1250.25\n",
        "\"\",\"time\",\"y\"\n\"1\",1,0.5\n\"2\",2,NA\n\"3\",3,-1250.25\n",
        "\"time\"\t\"y\"\n\"7\"\t1\t0.5\n\"8\"\t2\tNA\n\"9\"\t3\t-1250.25\n",
        ",time,y\n0,1,0.5\n1,2,\n2,3,-1250.25\n",
        "site,time,y\na,1,0.5,\nb,2,,\nc,3,-1250.25,\n",
        "time,y,note\n1,0.5,wet, cold\n2,,\"two \"\"\nlines\"\n3,-1250.25,inf\n",
        "time y\n1 0.5\n2 NA\n3 -1250.25\n",
        "Values of y over time\n\n  time \t      y\n     1 \t    0.5\n     2 \t     NA\n     3 \t-1250.25\n",
        "A title\n  time        y\n     1\t0,5 # wet\n\n     2      NaN  \n     3 -1250,25\n",
        "\"time\" \"a, b\" \"y\"\n\"x\" 1 \"\" 0.5\n\"y\" 2 \"iced over\" NA\n\"z\" 3 \"#\" -1250.25\n",
        "time y\n1 1 0.5\n2 2 NA\n3 3 -1250.25\n",
        "# time y\n# s m\n1 0.5\n2 nan\n3 -1250.25\n",
        "# y, by time\n# time,y\n1,0.5\n2,nan\n3,-1250.25\n",
        "#,time,y\n7,1,0.5\n8,2,\n9,3,-1250.25\n",
        "# time,y\nsite,time,y\na,1,0.5\n#a,2,9999\n  # new sensor,\"5 inch\na,2,\na,3,-1250.25\n# end",
        "y,time,note\n0.5,1,\"a\n# b\"\n#N/A,2,\n-1250.25,3,\n",
        "Survey\ntime,y,2020\n1,0.5,y\n2,,n\n3,-1250.25,y\n",
    ] {
        let table = read(text, &["time", "y"]).unwrap();
        assert_column(&table, "time", &[1.0, 2.0, 3.0]);
        assert_column(&table, "y", &[0.5, NA, -1250.25]);
        assert!(!table.has_dates());
    }
}

#[test]
fn encodings_are_decoded() {
    let text = "année;débit\n1;2\n";
    let marked = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    for bytes in [
        text.as_bytes().to_vec(),
        [b"\xef\xbb\xbf", text.as_bytes()].concat(),
        marked().flat_map(u16::to_le_bytes).collect(),
        marked().flat_map(u16::to_be_bytes).collect(),
        b"ann\xe9e;d\xe9bit\n1;2\n".to_vec(),
    ] {
        assert_eq!(read_file(&bytes, &[]).unwrap(), Source::Csv(text.into()));
    }
    assert_y_refused(decode(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0"), &["neither text nor", "CSV"]);
}

#[test]
fn empty_rows_are_steps_only_between_values_and_without_times() {
    assert_y(",\nu,y\n,\n1,2\n\n,\n3,4\n,\n\n", &[NA, 2.0, NA, 4.0]);
    assert_y("time,y\n,\n1,2\n,\n3,4\n", &[2.0, 4.0]);
    assert_y("u\ty\n1\t2\n\t\n3\t4\n", &[2.0, NA, 4.0]);
    assert_y("u,y\n1,2\n3,\n", &[2.0, NA]);
    assert_y("\ny\n\n1\n\"\"\n2\nNA\n\n\"\"\n\n", &[1.0, NA, 2.0, NA]);
    assert_y_refused("y\r\n1\r\n\r\n2\r\n", &["line 3", "`NA`"]);
    assert_y_refused("y\n1\n2\n \n\"\"\n3\n", &["line 4", "`NA`"]);
    assert_y_refused("time,y\n1,2\n,3\n", &["line 3", "`time`", "missing"]);
    assert_y_refused(" \n,,\n", &["empty"]);
}

#[test]
fn places_are_lines_of_the_file() {
    let table = read("Title\r\n\r\nnote,y\r\n\"a\r\nb\",1\r\n\r\n,\r\nc,2", &["y"]).unwrap();
    assert_eq!([0, 1, 2].map(|row| table.place(row)), ["line 4", "line 7", "line 8"]);
    assert_eq!(read(json!({"y": [1]}), &["y"]).unwrap().place(0), "row 1");
}

#[test]
fn decimal_marks_are_settled_by_the_file_or_refused() {
    assert_y("y\n1,234\n0,5\n-3\n", &[1.234, 0.5, -3.0]);
    assert_y("y\n1,234\n0.5\n", &[1234.0, 0.5]);
    assert_y("y\n1.234\n987\n", &[1.234, 987.0]);
    assert_y("\"y\"\n\"1\",5\n\"2\",25\n", &[5.0, 25.0]);
    assert_y("time;y\n0,5;1.234\n1;987\n", &[1234.0, 987.0]);
    assert_y("time;y\n1;1,234\n2;2,500\n", &[1.234, 2.5]);
    assert_y("time;y\n1;1.234\n2;2.500\n", &[1.234, 2.5]);
    assert_y("time;y\n30.01.2020;1,5\n31.01.2020;.\n", &[1.5, NA]);
    assert_y_refused("y\n987\n1,234\n", &["line 3", "`1,234`", "1234 or 1.234", "`1,2340`"]);
    assert_y_refused("time;y\n1;987\n2;1.234\n", &["line 3", "1234 or 1.234"]);
    assert_y_refused("time\ty\n1\t987\n2\t1.234\n", &["line 3", "1234 or 1.234"]);
    assert_y("time\ty\n1\t2\n2\t1.234\n3\t0.75\n", &[2.0, 1.234, 0.75]);
    assert_y("time\ty\n0.5\t2\n1\t1.234\n", &[2.0, 1.234]);
    assert_y("time\ty\n1\t1.234\n2\t2.500\n", &[1.234, 2.5]);
    assert_y_refused("y\n0.5\n1,5\n", &["line 3", "`1,5`", "decimal mark"]);
}

#[test]
fn cells_that_are_not_numbers_are_named() {
    assert_y("y\nTRUE\nfalse\n", &[1.0, 0.0]);
    for cell in ["high", "inf", "-Infinity", "1e999", "#DIV/0!", "12%", "1,23,4", "1 2", "-", "--1", "2020-01-01"] {
        assert_y_refused(format!("Y\n1\n{cell}\n"), &["data, line 3, column `Y`", cell]);
    }
}

#[test]
fn rows_that_would_mislead_are_refused() {
    assert_y_refused("time,y\n1,0,5\n2,1,25\n", &["line 2", "more cells"]);
    assert_y_refused("time,y,note\n1,1,234,\n2,987,\n", &["line 2", "more cells"]);
    assert_y_refused("site,n,y\nBern,1,2\nBern, CH,5,\n", &["line 3", "more cells"]);
    assert_y_refused("y,note\n1,\"open\n2,b\n3,c\n", &["line 2", "quote"]);
    assert_y_refused("y,note\n1,\"open\n2,\"again\n3,c\n", &["line 2", "quote"]);
    assert_y_refused("y,\"note\n1,a\n2,\"b\"\n3,c\n", &["line 1", "quote"]);
    assert_y_refused("site,y\na,1\nSource: a survey\n", &["line 3", "fewer cells"]);
    assert_y_refused("site,y\na,1\nb,2\nTotal,3\n", &["line 4", "total"]);
    assert_y_refused("time,y\n1,2\ntime,y\n2,3\n", &["line 3", "`time`"]);
    assert_y("site,y\nTotal,1\nTotal,2\n", &[1.0, 2.0]);
}

#[test]
fn whitespace_rows_must_fill_the_header() {
    assert_y_refused("time u y\n1 2 3\n2 4\n", &["line 3", "2 cells", "`NA`"]);
    assert_y_refused("site u y\nBern 2 3\nSt 7 4 5\n", &["line 3", "4 cells"]);
    assert_y_refused("time y\n1 1 234\n5 1 235\n", &["line 3", "row name"]);
    assert_y("y\n1 234\n2 345\n", &[1234.0, 2345.0]);
    assert_y("\"y\"\n\"1\" 234\n\"2\" 345\n", &[234.0, 345.0]);
    assert_eq!(read("time (d)\ty\n2020-01-01 06:00\t2\n", &["time", "y"]).unwrap().headers(), ["time (d)", "y"]);
    assert_column(&read("y[0,0] y[0,1]\n1 2\n", &["y[0,0]", "y[0,1]"]).unwrap(), "y[0,1]", &[2.0]);
}

#[test]
fn comments_are_skipped_but_spreadsheet_errors_are_rows() {
    let table = read(format!("{}y\n1\n# 5\n#N/A\n3\n", "# y is a height\n".repeat(50)), &["y"]).unwrap();
    assert_column(&table, "y", &[1.0, NA, 3.0]);
    assert_eq!(table.place(2), "line 55");
    assert_y_refused("y,u\n1,1\n#DIV/0!,2\n", &["line 3", "#DIV/0!"]);
    assert_y_refused("y,u\n######\n1,1\n######,2\n", &["line 4", "######"]);
}

#[test]
fn headers_are_listed_below_metadata_without_a_match() {
    let list_headers = |text: &str| Source::Csv(text.into()).read_headers(&wanted(&["time", "y"])).unwrap();
    assert_eq!(list_headers("Station,North weir\nInterval,5\nUnit,cm\n\nDay,Height\n1,10.4\n"), ["Day", "Height"]);
    assert_eq!(list_headers("Day of visit,Height\n2 Jan 2020,10.4\n"), ["Day of visit", "Height"]);
    assert_eq!(list_headers("Day Height\n1 10.4\n"), ["Day", "Height"]);
    let index = [Wanted { name: "time".into(), header: String::new(), is_time: true }];
    let table = Table::read(&Source::Csv(",Height\n2020-01-01,10.4\n".into()), "data", &index).unwrap();
    assert_column(&table, "time", &[Y2020]);
}

fn read_times(cells: &str) -> Result<Table> {
    read(format!("time\n{}\n", cells.replace('|', "\n")), &["time"])
}

#[test]
fn quarters_and_months_are_their_first_days() {
    for cells in ["2019Q4|2020Q1", "2019-Q4|2020-Q1", "2019 Q4|2020 Q1", "Q4 2019|Q1 2020", "201910|202001"] {
        assert_column(&read_times(cells).unwrap(), "time", &[Y2020 - 92.0, Y2020]);
    }
    assert_refused(read_times("2019Q4|2019Q5"), &["line 3", "`2019Q5`"]);
}

#[test]
fn calendar_digits_are_not_read_as_numbers() {
    for (cells, format) in [
        ("202001|202002", "month (YYYYMM)"),
        ("202001|202101", "month (YYYYMM)"),
        ("202052|202101", "YYYYWW"),
        ("20204|20211", "YYYYQ"),
        ("2020366|2021001", "YYYYDDD"),
        ("240131|240201", "YYMMDD"),
        ("202001312300|202002010000", "YYYYMMDDhh"),
    ] {
        assert_refused(read_times(cells), &["could be a number or", format]);
    }
    for cells in ["200001", "200011|200012|200013", "1800010100|1800013700", "20204|20205"] {
        assert!(!read_times(cells).unwrap().has_dates());
    }
}

#[test]
fn two_digit_dates_need_one_ordered_reading() {
    for cells in ["20/01/15|20/01/16", "20.01.15|20.01.16", "20-01-16|20-01-15"] {
        assert_refused(read_times(cells), &["line 2", "2020-01-1", "-01-20", "YYYY-MM-DD"]);
    }
    for cells in ["20/01/30|20/01/31|20/02/01", "30/01/20|31/01/20|01/02/20"] {
        assert_column(&read_times(cells).unwrap(), "time", &[Y2020 + 29.0, Y2020 + 30.0, Y2020 + 31.0]);
    }
}

#[test]
fn json_records_may_omit_keys() {
    assert_y(json!([{"time": 1}, {"y": 2, "time": 2}, {"time": 3, "y": null}]), &[NA, 2.0, NA]);
    assert_y_refused(r#"{"y": [1, NaN]}"#, &["column 11", "write `null`"]);
    assert_y("[Data]\ny\n1\n", &[1.0]);
    let disjoint: Value = (0..4000).map(|index| json!({index.to_string(): 1})).collect();
    assert_eq!(Source::try_from(disjoint).unwrap_err().code, Code::LimitExceeded);
}

#[test]
fn gzip_is_limited_and_must_be_complete() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&vec![b'\n'; 1 << 20]).unwrap();
    let member = encoder.finish().unwrap();
    assert_refused(read_file(&member[..member.len() - 4], &[]), &["gzip", "truncated"]);
    assert_refused(read_file(&member.repeat(257), &[]), &["limit of 256 MiB"]);
}

#[test]
fn formulas_need_a_computed_value() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().write_row(0, 0, ["computed", "placeholder", "zero"]).unwrap();
    sheet.write(1, 0, Formula::new("10+1").set_result("11")).unwrap();
    sheet.write(1, 1, Formula::new("10+1")).unwrap().write(1, 2, 0).unwrap();
    let table = read_workbook(&mut workbook, &["computed", "zero"]).unwrap();
    assert_column(&table, "computed", &[11.0]);
    assert_column(&table, "zero", &[0.0]);
    assert_refused(read_workbook(&mut workbook, &["placeholder"]), &["line 2", "uncalculated formula"]);
}

#[test]
fn times_of_day_continue_past_midnight() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "Notes").unwrap();
    let sheet = workbook.add_worksheet().write(0, 0, "time").unwrap();
    let days = [0.75, 1.0, 1.25];
    for (row, day) in (1..).zip(days) {
        sheet.write_with_format(row, 0, day, &Format::new().set_num_format("hh:mm")).unwrap();
    }
    assert_column(&read_workbook(&mut workbook, &["time"]).unwrap(), "time", &days);
    assert_eq!(read_workbook(&mut workbook, &["y"]).unwrap().headers(), ["time"]);
}

#[test]
fn the_closest_header_wins() {
    let table = read("I,i,Cases\n1,2,3\n", &["i", "I", "cases"]).unwrap();
    assert_column(&table, "i", &[2.0]);
    assert_column(&table, "I", &[1.0]);
    assert_eq!(table.matched("cases"), Some("Cases"));
    assert_eq!(read("I\n1\n", &["i", "I"]).unwrap().column("i"), None);
    assert_refused(read("y,y\n1,2\n", &["y"]), &["columns 1", "and 2", "`y`"]);
    assert_refused(read("Cases,CASES\n1,2\n", &["cases"]), &["`Cases`", "`CASES`"]);
    assert_refused(read("ab\n1\n", &["Ab", "aB"]), &["`Ab` or `aB`"]);
    for header in ["y[1,2]", "\"y[1,2]\"", "Y [ 1, 2 ]", "y[1][2]", "y[1;2]", "y[1 2]"] {
        assert_column(&read(format!("{header},y[12]\n5,6\n"), &["y[1,2]"]).unwrap(), "y[1,2]", &[5.0]);
        assert_column(&read(format!("{header}\n5\n"), &["y[1,2]"]).unwrap(), "y[1,2]", &[5.0]);
    }
    let renamed = [Wanted { name: "time".into(), header: "date".into(), is_time: true }];
    let table = Table::read(&Source::Csv("time,Date\nnoon,2020-01-01\n".into()), "data", &renamed).unwrap();
    assert_column(&table, "time", &[Y2020]);
}

#[test]
fn a_table_without_wanted_columns_still_has_headers_and_rows() {
    let table = read("A title\n\nflag;flow\nn;1,5\ny;2,5\n", &["y"]).unwrap();
    assert_eq!((table.headers().join(" "), table.rows(), table.column("y")), ("flag flow".into(), 2, None));
    assert_eq!(read("flow\n1,5\n", &["y"]).unwrap().headers(), ["flow"]);
    assert_eq!(read(json!({"unit": "m", "flow": [1, 2]}), &["y"]).unwrap().rows(), 2);
}

#[test]
fn dates_count_days() {
    for column in [
        "2020-01-02|2020-02-13",
        "2020/1/2|2020/2/13",
        "02/01/2020|13/02/2020",
        "1/2/2020|2/13/2020",
        "1/2/20|2/13/20",
        "02.01.2020|13.02.2020",
        "2 Jan 2020|13 FEB 2020",
        "02-Jan-20|13-Feb-20",
        "January 2, 2020|February 13, 2020",
        "20200102|20200213",
    ] {
        let table = read_times(column).unwrap();
        assert_column(&table, "time", &[Y2020 + 1.0, Y2020 + 43.0]);
        assert!(table.has_dates());
    }
    for (cell, days) in [
        ("2020-01-01 06:00", 0.25),
        ("2020-01-01T18:00:00Z", 0.75),
        ("2020-01-01T00:00:42.1875", 1.0 / 2048.0),
        ("2020-01-01 11:30:00+05:30", 0.25),
        ("2020-01-01 22:00:00 -0800", 1.25),
        ("2020-01-01 07:00:00+01", 0.25),
        ("20200101T060000Z", 0.25),
        ("1/1/2020 6:00 pm", 0.75),
        ("1/1/2020 12:00:00 AM", 0.0),
        ("1/1/2020 12:00 PM", 0.5),
        ("2020-03", 60.0),
        ("Feb 2020", 31.0),
        ("2020-W02", 5.0),
        ("1969-12-31", -Y2020 - 1.0),
    ] {
        assert_column(&read_times(cell).unwrap(), "time", &[Y2020 + days]);
    }
    assert_refused(
        read_times("01/01/2020|01/02/2020"),
        &["line 3", "`01/02/2020`", "2020-02-01 or 2020-01-02", "YYYY"],
    );
    assert_refused(read_times("13/01/2020|01/14/2020"), &["line 3", "`01/14/2020`"]);
    assert_refused(read_times("2021-02-28|2021-02-29"), &["line 3", "`2021-02-29`"]);
    assert_refused(read_times("2020-01-01T00:00Z|2020-01-01T05:00"), &["line 3", "offset"]);
    assert_refused(read_times("2020-01-01 05:00 EST"), &["line 2", "EST"]);
    assert_refused(read_times("2020-01-01|NA"), &["line 3", "missing"]);
    assert!(!read_times("20200131|20200132").unwrap().has_dates());
}

#[test]
fn dates_are_written_as_iso() {
    let written = [0.0, Y2020 + 59.0, Y2020 + 1.0 / 3.0, -0.25, 1e9, NA].map(format_date);
    assert_eq!(
        written,
        ["1970-01-01", "2020-02-29", "2020-01-01T08:00:00", "1969-12-31T18:00:00", "1000000000", "NaN"]
    );
}

#[test]
fn json_columns_are_lists() {
    let columns = json!({"Time": ["2020-01-01", "2020-01-02 12:00", "2020-01-03"], "y": [true, "NA", 0.1], "x": 1});
    let table = read(columns, &["time", "y"]).unwrap();
    assert_column(&table, "time", &[Y2020, Y2020 + 1.5, Y2020 + 2.0]);
    assert_column(&table, "y", &[1.0, NA, 0.1]);
    assert_y_refused(json!({"time": [1, 2], "y": [1]}), &["`time` and `y`", "2 and 1"]);
    assert_y_refused(json!({"time": [1, null]}), &["row 2", "missing"]);
    assert_y_refused(json!({"y": [1, "high"]}), &["row 2", "`y`", "`high`"]);
    assert_y_refused(json!({"y": [[1, 2]]}), &["row 1", "`[1,2]`"]);
    assert_y_refused(json!({"y": 3}), &["`y`", "list"]);
}

#[test]
fn json_arrays_come_as_columns_or_as_rows() {
    let pair = ["y[0]", "y[1]"];
    for columns in [json!({"y": [[1, 2], null, [3, null]]}), json!({"y[0]": [1, null, 3], "y[1]": [2, null, null]})] {
        let table = read(columns, &pair).unwrap();
        assert_column(&table, "y[0]", &[1.0, NA, 3.0]);
        assert_column(&table, "y[1]", &[2.0, NA, NA]);
    }
    let table = read(json!({"y": [[[1, 2], [3, 4]], [[5, 6], null]]}), &["y[0,0]", "y[0,1]", "y[1,0]", "y[1,1]"]);
    assert_column(&table.unwrap(), "y[1,0]", &[3.0, NA]);
    assert_refused(read(json!({"y": [[1, 2], [1, 2, 3]]}), &pair), &["row 2", "list of 2"]);
    assert_refused(read(json!({"y": [1, 2]}), &pair), &["row 1", "list of 2"]);
}

#[test]
fn a_source_is_a_string_or_an_object() {
    for value in [json!("y\n1\n"), json!({"y": [1, null]})] {
        assert_eq!(json!(serde_json::from_value::<Source>(value.clone()).unwrap()), value);
    }
    assert!(serde_json::from_str::<Source>("[1, 2]").unwrap_err().to_string().contains("object of columns"));
}

fn read_workbook(workbook: &mut Workbook, names: &[&str]) -> Result<Table> {
    read(json!(read_file(&workbook.save_to_buffer().unwrap(), &wanted(names))?), names)
}

#[test]
fn the_sheet_with_the_wanted_columns_is_read() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().set_name("Notes").unwrap().write(0, 0, "y").unwrap();
    let sheet = workbook.add_worksheet().set_name("Flow").unwrap();
    sheet.write(1, 0, "A title\nof two lines").unwrap().write_row(3, 1, ["time", "y"]).unwrap();
    let format = Format::new().set_num_format("dd/mm/yyyy hh:mm");
    for (row, moment) in [(4, "2020-01-02"), (6, "2020-01-03T06:00:00")] {
        sheet.write_with_format(row, 1, ExcelDateTime::parse_from_str(moment).unwrap(), &format).unwrap();
    }
    sheet.write(4, 2, 0.1 + 0.2).unwrap();
    let table = read_workbook(&mut workbook, &["time", "y"]).unwrap();
    assert_column(&table, "time", &[Y2020 + 1.0, Y2020 + 2.25]);
    assert_column(&table, "y", &[0.1 + 0.2, NA]);
    assert_eq!(table.place(1), "line 7");
    assert_refused(read_workbook(&mut workbook, &["y"]), &["`Notes`, `Flow`"]);
}

#[test]
fn an_empty_cell_in_a_sheet_of_one_column_is_missing() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 2, "y").unwrap().write(1, 2, 1.234).unwrap().write(3, 2, true).unwrap();
    assert_column(&read_workbook(&mut workbook, &["y"]).unwrap(), "y", &[1.234, NA, 1.0]);
}

#[test]
fn sizes_are_limited() {
    assert_eq!(read(format!("y\n{}", "1\n".repeat(10_000_001)), &["y"]).unwrap_err().code, Code::LimitExceeded);

    let mut sparse = Workbook::new();
    sparse.add_worksheet().write(0, 0, "y").unwrap().write(1_048_575, 16_383, 1).unwrap();
    assert_eq!(read_workbook(&mut sparse, &["y"]).unwrap_err().code, Code::LimitExceeded);

    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("xl/sharedStrings.xml", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"<sst/>").unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    assert_refused(read_file(&bytes[..20], &[]), &["cannot be read as an .xlsx"]);
    // An entry's unpacked size is 24 bytes into its record in the central directory.
    let size = bytes.windows(4).position(|window| window == b"PK\x01\x02").unwrap() + 24;
    bytes[size..size + 4].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    assert_eq!(read_file(&bytes, &[]).unwrap_err().code, Code::LimitExceeded);
}

#[test]
fn ods_size_counts_repeated_values_but_not_trailing_empty_cells() {
    let estimate = |cell_attributes: &str| {
        let content = format!(
            r#"<table:table><table:table-row><table:table-cell office:value="1"/></table:table-row>
            <table:table-row table:number-rows-repeated="1000000">
            <table:table-cell table:number-columns-repeated="90" {cell_attributes}/></table:table-row></table:table>"#
        );
        super::ods::estimate_expanded_bytes(content.as_bytes()).unwrap()
    };
    assert!(estimate(r#"table:style-name="Default""#) < 1000);
    assert!(estimate(r#"office:value="1""#) > 90_000_000 * size_of::<calamine::Data>() as u64);
}

#[test]
fn scrambled_text_gives_whole_columns_or_an_error() {
    let pieces: Vec<&str> =
        "time~y~y[0~1]~\n~\n~\r~,~,~;~\t~\"~ ~1~234~.~-~é~−~2020-01-31~T6:00~NA~sep=~#~\u{feff}".split('~').collect();
    let mut state = 1_u64;
    for round in 0..5000 {
        let mut text = ["", "y\n", "time,y\n", "\"y\"\n\"1\";"][round % 4].to_owned();
        for _ in 0..round % 23 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            text += pieces[(state >> 33) as usize % pieces.len()];
        }
        if let Ok(table) = read(text, &["time", "y", "y[0,1]"]) {
            assert!(table.column("y").is_none_or(|values| values.len() == table.rows()));
        }
    }
}
